package testbroker

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

var handedOut sync.Map

// FreeAddress returns a loopback address on which nothing listens. Its port is
// below those that the kernel gives to outgoing connections, so it stays free
// until a server is started, or restarted, on it.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}
