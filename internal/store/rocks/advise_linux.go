package rocks

import "golang.org/x/sys/unix"

// adviseRandom keeps the kernel from reading more than a page from the disk.
func adviseRandom(descriptor int) { _ = unix.Fadvise(descriptor, 0, 0, unix.FADV_RANDOM) }

// prefetch starts to read a file into the operating system's cache. It is only advice.
func prefetch(path string) {
	// The kernel reads no more for one call than the disk's limit for one request.
	const stepBytes = 128 << 10
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(descriptor)
	var file unix.Stat_t
	err = unix.Fstat(descriptor, &file)
	for at := int64(0); err == nil && at < file.Size; at += stepBytes {
		err = unix.Fadvise(descriptor, at, stepBytes, unix.FADV_WILLNEED)
	}
}
