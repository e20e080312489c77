//go:build jemalloc

package batch

// librdkafka allocates five times for each record, and frees on other threads.
// With jemalloc in place of glibc's malloc, a worker needs a tenth less CPU.

/*
#cgo LDFLAGS: -l:libjemalloc.so.2

// Its default caches grow with the cores and the threads, seven to a partition.
const char *malloc_conf = "narenas:4,tcache_max:1024,tcache_nslots_small_max:64,dirty_decay_ms:2000";
*/
import "C"
