// Package proxy stands between a client and a test cluster, on loopback. It
// speaks enough of Kafka's protocol to keep the client coming through it, and
// can cut connections, delay or stall requests, hold an EndTxn back, skip
// markers and hide topic ids.
package proxy

import (
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Proxy has a listener for each broker. It is safe for concurrent use.
type Proxy struct {
	// fronts maps a broker's address to its listener's.
	fronts  map[string]*net.TCPAddr
	brokers []string

	mutex   sync.Mutex
	links   map[*link]bool
	trouble trouble
	// holding takes the next EndTxn that commits.
	holding chan *Held
	skips   map[marker]bool

	hidesIDs atomic.Bool
}

// trouble is what the network does for now.
type trouble struct {
	cut     bool
	delay   time.Duration
	stalled []kmsg.Key
}

// New returns a proxy for all the brokers of a cluster, whose addresses are
// separated by commas. It is closed with the test.
func New(t testing.TB, brokers string) *Proxy {
	t.Helper()
	p := &Proxy{fronts: map[string]*net.TCPAddr{}, links: map[*link]bool{}, skips: map[marker]bool{}}
	t.Cleanup(p.Cut)
	for broker := range strings.SplitSeq(brokers, ",") {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		p.fronts[broker] = listener.Addr().(*net.TCPAddr)
		p.brokers = append(p.brokers, listener.Addr().String())
		go p.accept(listener, broker)
	}
	return p
}

// Brokers is the value for --brokers.
func (p *Proxy) Brokers() string { return strings.Join(p.brokers, ",") }

// Cut closes every connection, and each new one until Heal.
func (p *Proxy) Cut() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.trouble.cut = true
	for l := range p.links {
		l.close()
	}
}

// Delay holds each request for a time, until Heal. A request that is being
// held is delivered even if its sender has given up.
func (p *Proxy) Delay(delay time.Duration) { p.set(trouble{delay: delay}) }

// Stall holds requests of some kinds, and all behind them on their
// connections, until Heal.
func (p *Proxy) Stall(keys ...kmsg.Key) { p.set(trouble{stalled: keys}) }

// Heal ends a Cut, a Delay or a Stall.
func (p *Proxy) Heal() { p.set(trouble{}) }

func (p *Proxy) set(now trouble) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.trouble = now
}

func (p *Proxy) now() trouble {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.trouble
}

// wait returns when a request may go on.
func (p *Proxy) wait(key kmsg.Key) {
	time.Sleep(p.now().delay)
	for now := p.now(); !now.cut && slices.Contains(now.stalled, key); now = p.now() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (p *Proxy) accept(listener net.Listener, broker string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serve(client, broker)
	}
}

func (p *Proxy) serve(client net.Conn, broker string) {
	defer client.Close()
	server, err := net.Dial("tcp", broker)
	if err != nil {
		return
	}
	l := &link{proxy: p, broker: broker, client: client, server: server}
	defer l.close()
	if p.admit(l) {
		l.run()
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.links, l)
}

func (p *Proxy) admit(l *link) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.links[l] = true
	return !p.trouble.cut
}
