package monitor

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestOnlyReadingIsServed(t *testing.T) {
	server := serve(t, troubled)
	if status, _ := request(t, server, http.MethodPost, ""); status != http.StatusMethodNotAllowed {
		t.Errorf("POST / gives %d", status)
	}
	if status, _ := request(t, server, http.MethodGet, "health"); status != http.StatusNotFound {
		t.Errorf("a misspelt probe gives %d", status)
	}
}

func TestCloseWaitsOnlyForOpenPages(t *testing.T) {
	// With no listener, nothing but Close itself moves the bubble's clock.
	closing := func(t *testing.T, visit func(v *viewers)) time.Duration {
		var took time.Duration
		synctest.Test(t, func(*testing.T) {
			server := Server{http: &http.Server{}, viewers: &viewers{}}
			visit(server.viewers)
			began := time.Now()
			server.Close()
			took = time.Since(began)
		})
		return took
	}
	expect.Equal(t, "after a script", closing(t, func(v *viewers) { v.visit("") }), 0)
	expect.Equal(t, "after a page has left", closing(t, func(v *viewers) {
		v.visit("a")
		time.Sleep(viewerTimeout + time.Second)
	}), 0)
	expect.Equal(t, "with a page that never asks again", closing(t, func(v *viewers) { v.visit("a") }), lastLookTimeout)
	expect.Equal(t, "with two pages", closing(t, func(v *viewers) {
		for id, delay := range map[string]time.Duration{"a": time.Millisecond, "b": time.Second} {
			v.visit(id)
			time.AfterFunc(delay, func() { v.visit(id) })
		}
	}), time.Second)
}
