package rocks

// #cgo LDFLAGS: -lrocksdb
// const char *dedup_rocksdb_version(void);
import "C"

// Version is that of the RocksDB library which this process has loaded.
func Version() string { return C.GoString(C.dedup_rocksdb_version()) }
