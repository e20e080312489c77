//go:build !linux

package rocks

func adviseRandom(int) {}
