//go:build !linux

package rocks

func adviseRandom(int) {}

func prefetch(string) {}
