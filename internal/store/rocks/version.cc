// RocksDB's C interface does not give its version.
#include <string>

namespace rocksdb {
std::string GetRocksVersionAsString(bool with_patch);
}

extern "C" const char *dedup_rocksdb_version(void) {
  static const std::string version = rocksdb::GetRocksVersionAsString(true);
  return version.c_str();
}
