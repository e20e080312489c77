package proxy

import (
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// link is a client's connection and the one to its broker.
type link struct {
	proxy          *Proxy
	broker         string
	client, server net.Conn
	// asked maps a correlation id to its question.
	asked sync.Map
}

// question is a request that has gone to the broker, and the answers to any
// markers that were taken out of it.
type question struct {
	kind
	skipped []kmsg.WriteTxnMarkersResponseMarker
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// run copies both ways until either side fails.
func (l *link) run() {
	go func() {
		defer l.close()
		for l.respond() == nil {
			continue
		}
	}()
	for {
		request, err := readFrame(l.client)
		if err != nil || l.proxy.hold(request, l.broker) {
			return
		}
		request, skipped := l.proxy.withoutSkipped(request)
		l.asked.Store(request.requestID(), question{request.kind(), skipped})
		l.proxy.wait(request.kind().key)
		if request.writeTo(l.server) != nil {
			return
		}
	}
}

func (l *link) respond() error {
	response, err := readFrame(l.server)
	if err != nil {
		return err
	}
	if asked, ok := l.asked.LoadAndDelete(response.responseID()); ok {
		if response, err = l.proxy.rewrite(response, asked.(question)); err != nil {
			return err
		}
	}
	return response.writeTo(l.client)
}

// rewrite puts the proxy's addresses in place of the brokers', and makes the
// other changes that it was asked for.
func (p *Proxy) rewrite(response frame, asked question) (frame, error) {
	hides := p.hidesIDs.Load()
	switch {
	case slices.Contains([]kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.Produce, kmsg.Fetch}, asked.key):
	case asked.key == kmsg.ApiVersions && hides, asked.skipped != nil:
	default:
		return response, nil
	}
	header, body, err := response.parseResponse(asked.kind)
	if err != nil {
		return nil, err
	}
	changed := hides && hideIDs(body)
	if written, ok := body.(*kmsg.WriteTxnMarkersResponse); ok {
		written.Markers, changed = addAnswers(written.Markers, asked.skipped...), true
	}
	eachAddress(body, func(host string, port *int32) {
		if front := p.fronts[net.JoinHostPort(host, strconv.Itoa(int(*port)))]; front != nil {
			*port, changed = int32(front.Port), true
		}
	})
	if !changed {
		return response, nil
	}
	return body.AppendTo(header), nil
}

// eachAddress includes those that Produce and Fetch give when a leader has moved.
func eachAddress(response kmsg.Response, visit func(host string, port *int32)) {
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			visit(r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		visit(r.Host, &r.Port)
		for i := range r.Coordinators {
			visit(r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			visit(r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i := range r.Brokers {
			visit(r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	}
}
