// Package faults lets the integration tests crash, fail or pause the real
// binary at a chosen call to Kafka. It does nothing unless the binary is built
// with the tag "faults".
//
// TEST_FAULTS holds faults separated by semicolons. Each but "slow" fires once,
// and says so on stderr in a line that starts with "fault fired: ". A fault reads
//
//	ACTION before|after METHOD [n=N] [records] [partition=P] [until=FILE] [offset=O] [ms=MS]
//
// METHOD is a method of Cluster or Producer, or Follow.Read, Scan.Read or Store.Close.
// A shared producer's calls have the same names as those of a partition's own,
// but it has no End. They match each partition that is in the transaction.
// The fault fires at the Nth call that matches; the default is the first. With
// "records", a call matches only while a transaction holds records, or if the last
// read returned some. ACTION is one of
//
//	kill          end the process as kill -9 does
//	fail          return an error; after the call, that hides its success
//	pause         wait until FILE exists
//	slow          wait for MS milliseconds, at this call and at every later one
//	repeat        after Follow.Read: deliver the record at O twice in its batch
//	repeat-later  after Follow.Read: deliver it again with the next read
package faults
