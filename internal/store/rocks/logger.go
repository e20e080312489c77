package rocks

// #include "rocksdb/c.h"
//
// static void discard(void *state, unsigned level, char *text, size_t size) {}
//
// static rocksdb_logger_t *silent_logger(void) {
//   const int above_every_level = 6;
//   return rocksdb_logger_create_callback_logger(above_every_level, discard, NULL);
// }
import "C"

import (
	"unsafe"

	"github.com/linxGnu/grocksdb"
)

// logger has the layout of grocksdb.Logger, which can only be made to write to stderr.
type logger struct{ c *C.rocksdb_logger_t }

// This does not compile if the sizes differ.
var _ [unsafe.Sizeof(logger{})]byte = [unsafe.Sizeof(grocksdb.Logger{})]byte{}

// silentLogger saves each database an open file, and writing 32 KB of options to it
// at every start. RocksDB returns its errors anyway, those of the background included.
func silentLogger() *grocksdb.Logger {
	return (*grocksdb.Logger)(unsafe.Pointer(&logger{C.silent_logger()}))
}
