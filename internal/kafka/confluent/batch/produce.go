package batch

// #include <stdlib.h>
// #include "produce.h"
import "C"

import "unsafe"

// This file gives tests a way into produce.c, since a test file cannot call C.

// joinAndSplit joins as many of the request frames as fit, and splits a response to them.
// It returns no responses if that one is refused.
func joinAndSplit(requests [][]byte, response []byte) (joined int, request, responses []byte) {
	var joint C.dedup_joint
	var written, split C.dedup_bytes
	defer func() {
		for _, bytes := range []*C.dedup_bytes{&joint.head, &joint.partitions, &joint.parts, &written, &split} {
			C.free(unsafe.Pointer(bytes.data))
		}
	}()
	start := func(frame []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(frame)) }
	for joined < len(requests) && C.dedup_join(&joint, start(requests[joined]), C.size_t(len(requests[joined]))) == C.DEDUP_JOINED {
		joined++
	}
	if joined == 0 {
		return 0, nil, nil
	}
	C.dedup_write_joint(&joint, &written)
	if C.dedup_split(&joint.parts, start(response), C.size_t(len(response)), &split) != 0 {
		responses = C.GoBytes(unsafe.Pointer(split.data), C.int(split.size))
	}
	return joined, C.GoBytes(unsafe.Pointer(written.data), C.int(written.size)), responses
}
