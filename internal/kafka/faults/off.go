//go:build !faults

package faults

import (
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/store"
)

// Wrap returns its argument.
func Wrap(inner kafka.Cluster) kafka.Cluster { return inner }

// WrapDisk returns its disk.
func WrapDisk(_ kafka.Cluster, _ int32, inner store.Disk) store.Disk { return inner }
