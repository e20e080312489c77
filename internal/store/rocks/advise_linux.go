package rocks

import "golang.org/x/sys/unix"

// adviseRandom keeps the kernel from reading more than a page from the disk.
func adviseRandom(descriptor int) { _ = unix.Fadvise(descriptor, 0, 0, unix.FADV_RANDOM) }
