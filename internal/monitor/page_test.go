package monitor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/testkit/expect"
)

// changing is a source that a test can replace while a page is open.
type changing struct{ atomic.Pointer[[]Snapshot] }

func (c *changing) set(snapshots ...Snapshot) { c.Store(&snapshots) }

func watch(t *testing.T, size screen, snapshots ...Snapshot) (tab, *changing, served) {
	t.Helper()
	source := &changing{}
	source.set(snapshots...)
	server := listen(t, New(func() []Snapshot { return *source.Load() }))
	return open(t, size, server.URL()), source, server
}

// troubledEstate has 6,000 partitions, with all the trouble among the last of them.
func troubledEstate() Snapshot {
	s := estate(2000)
	for _, p := range []*Partition{s.partition(1990, 1), s.partition(1990, 2), s.partition(1991, 0)} {
		p.stop("the input was deleted before it was read", "run `dedup resolve` to go on")
	}
	s.deleteTopic(1992)
	s.partition(1993, 2).End, s.partition(1994, 0).End = 5100, 1_234_567_990
	return s
}

const (
	topicNames = "tr.topic .name"
	filterBox  = chromedp.CSS("#filter")
)

func TestPageShowsOnePipelineAndKeepsUp(t *testing.T) {
	t.Parallel()
	page, source, server := watch(t, laptop, named(billing, Snapshot{Waiting: "waiting for the brokers"}))
	page.awaitText("body", "waiting for the brokers", "Since the start: 0 in")
	for second := range int64(30) {
		snapshot := troubled()
		// The lag is known except for one second, which leaves a gap in its line.
		if second != 10 {
			snapshot.Partitions[2].Position = 0
		}
		snapshot.Total.In, snapshot.Total.Duplicates = 2000*second, 500*second
		server.history.add([]Snapshot{snapshot}, time.Unix(second, 0))
	}
	source.set(named(billing, troubled()))
	page.awaitText("#verdict", "2 stopped · 1 stalled · 2 recovering · 43 running")
	text := page.text("body")
	expectAll(t, text, "orders → orders-unique", "Partition 6 stalled for 2 min: open-transaction", "held by "+markup, "find-hanging",
		"Partitions 3-4 stopped: offset-moved found "+markup+" Way out: put it back, or run dedup resolve. Then restart the process.",
		"Partition 2 recovering after an error no leader", "rebuilding 25%", "Partition 5 could not be backed up no such bucket", "5 h ago",
		"state topic billing-state", "3.0 MiB", "filling", "Edit at 1970-01-02T00:00:00Z: forget, 1,200 ids, unfinished",
		"2,000 records/s in", "25.0% of the input", "329 records behind", "11 passed in doubt (11 out-of-order)",
		"Standbys · 1 of 3 warm", "Standby 50 cannot catch up the disk is full")
	expectNone(t, text, "`", "NaN", "undefined", "null", "false")
	page.awaitFirst("tr.partition .name", "3", "4", "6", "1", "2", "0", "5")
	page.awaitFirst("tr.standby", "50 failing unknown not yet 0 B", "49 catching up 250,000 5 min ago 0 B", "48 warm 3")
	for selector, want := range map[string]int{"tr.partition": 48, ".curve": 5, "#injected": 0, ".notice code": 1, "progress": 1} {
		expect.Equal(t, selector, evaluate[int](page, fmt.Sprintf("document.querySelectorAll(%q).length", selector)), want)
	}
}

func TestPageOfASmallPipelineIsPlain(t *testing.T) {
	t.Parallel()
	p := healthyPartition(0)
	p.End, p.StateTopic.Edits = p.Position+1, []mark.Edit{{Kind: mark.Forget, IDs: 1}}
	page, source, server := watch(t, laptop, named(billing, Snapshot{Partitions: []Partition{p}, BeatLimit: time.Hour}))
	for second := range int64(2) {
		snapshot := named(billing, Snapshot{Partitions: []Partition{p}, BeatLimit: time.Hour, Total: stage.Counts{In: second, Duplicates: 1, DeadLetters: 1}})
		source.set(snapshot)
		server.history.add(server.source(), time.Unix(second, 0))
	}
	page.awaitText("body", "1 record behind", "1 record/s in", "1 duplicate ·", "1 id ", "1 dead letter ")
	expect.Equal(t, "what is for estates", evaluate[int](page, `[...document.querySelectorAll("#filter, tr.topic, .notice")].filter((node) => node.checkVisibility()).length`), 0)

	source.set(named(billing, faulty(stall.Brokers, p)))
	server.history.add(server.source(), time.Unix(2, 0))
	page.awaitText("#lag p", "unknown")
	expectAll(t, page.text("#verdict, .notice, tr.partition"), "Kafka does not answer · 1 stalled", "all is lost", "restore the cluster", "0 stalled unknown")
}

func TestPageLeadsWithTroubleAndSortsAndFilters(t *testing.T) {
	t.Parallel()
	page, _, _ := watch(t, laptop, named(billing, Snapshot{Partitions: []Partition{healthyPartition(0)}, BeatLimit: time.Hour}), troubledEstate())
	page.awaitFirst("#verdict", "1 topic unusable · 3 stopped · 3 stalled · 2 lagging · 5,993 running")
	page.awaitFirst(".notice h2", "shop: Topic shop.t1992 cannot be used", "shop: 3 partitions of 2 topics stopped: input-deleted")
	expectAll(t, page.text(".notice"), "shop.t1990 1-2; shop.t1991 0: the input was deleted")
	page.awaitFirst(".pipeline header h2", `shop shop\..* → {topic}.unique`, "billing")
	page.awaitFirst("tbody :is(.name, .condition)", "shop.t1990", "2 of 3 stopped", "#1", "stopped", "#2", "stopped", "shop.t1991")
	page.awaitFirst(topicNames, "shop.t1990", "shop.t1991", "shop.t1992", "shop.t1994", "shop.t1993", "shop.t0000")
	if nodes := evaluate[int](page, `document.querySelectorAll("*").length`); nodes > 1500 {
		t.Errorf("the page has %d elements", nodes)
	}

	page.keepScreenshot("-first")
	page.click(`[data-sort="lag"]`)
	page.awaitFirst(topicNames, "shop.t1994", "shop.t1993", "shop.t0000")
	page.click(`[data-sort="name"]`)
	page.awaitFirst(topicNames, "shop.t0000")
	expectNone(t, page.text(topicNames), "shop.t0050")
	page.click(`.pipeline > .more`)
	page.awaitText(topicNames, "shop.t0149")
	page.click(`[data-sort="name"]`)
	page.awaitFirst(topicNames, "shop.t1999")

	page.do(chromedp.SendKeys(filterBox, "T0777"))
	page.awaitFirst("tbody .name", "shop.t0777")
	page.click("tr.topic button")
	page.awaitFirst("tbody .name", "shop.t0777", "#2", "#1", "#0")
	page.do(chromedp.Reload())
	page.awaitFirst("tbody .name", "shop.t0777")
	page.do(chromedp.SendKeys(filterBox, kb.End+markup))
	page.awaitFirst(".pipeline .empty", "Nothing here matches the filter.", "Nothing here matches the filter.")
	expectAll(t, page.text(".notice h2"), "stopped")
}

func TestRefreshKeepsTheReadersPlace(t *testing.T) {
	t.Parallel()
	page, source, _ := watch(t, laptop, estate(100))
	page.awaitFirst(topicNames, "shop.t0000")
	// refresh gives every topic a new lag, and makes one of them the worst.
	refresh := func(round, worst int) {
		s := estate(100)
		for i := range s.Partitions {
			s.Partitions[i].End += int64(round)
		}
		s.Total.In, s.partition(worst, 0).End = int64(round), 9000
		source.set(s)
		page.awaitText("#totals", fmt.Sprintf("start: %d in", round))
	}
	const row30 = `tbody[data-key$="t0030"]`
	page.do(chromedp.SendKeys(filterBox, "shop"))
	page.selectText(row30 + " .lag")
	const selected, top = "getSelection().toString().trim()", `document.querySelector('tbody[data-key$="t0031"]').getBoundingClientRect().top`
	expect.Equal(t, "selection", evaluate[string](page, selected), "21")
	refresh(1, 0)
	before := evaluate[float64](page, top)
	refresh(2, 0)
	expect.Equal(t, "the place on the screen", evaluate[float64](page, top), before)
	expect.Equal(t, "scrolled", evaluate[bool](page, "scrollY > 300"), true)
	expect.Equal(t, "another row", page.text(`tbody[data-key$="t0031"] .lag`), "27")
	refresh(3, 30)
	page.awaitFirst(topicNames, "shop.t0030")
	expect.Equal(t, "the selection in a row that has changed and moved", evaluate[string](page, selected), "21")

	page.click(`tbody[data-key$="t0040"] button`)
	page.awaitText(row30+" .lag", "8,920")
	refresh(4, 40)
	page.awaitFirst(topicNames, "shop.t0040")
	expect.Equal(t, "the focus in a row that has moved", evaluate[string](page, "document.activeElement.textContent"), "shop.t0040")
	expect.Equal(t, "filter", evaluate[string](page, `document.querySelector("#filter").value`), "shop")
}

func TestPageFitsAPhone(t *testing.T) {
	t.Parallel()
	shop, single := estate(4), named(billing, troubled())
	shop.partition(1, 0).End = 1_234_567_990
	shop.partition(2, 1).stop("input offsets 1200 to 1499 were deleted before they were read", "run `dedup resolve` to go on")
	for number := range 3 {
		shop.partition(1, number).Topic = "shop.warehouse_inventory.customer_order_line_item_adjustments"
	}
	single.Partitions = single.Partitions[:5]
	page, _, _ := watch(t, phone, shop, single)
	page.awaitText("td.lag", "1,234,567,890", "250,000")
	expect.Equal(t, "width", evaluate[int64](page, "document.documentElement.scrollWidth"), phone.width)
	expect.Equal(t, "lags that are cut off or tiny", evaluate[[]string](page, `[...document.querySelectorAll("td.lag")].filter((cell) =>
		!cell.checkVisibility() || cell.scrollWidth > cell.clientWidth || parseFloat(getComputedStyle(cell).fontSize) < 13 ||
		cell.getBoundingClientRect().right > cell.closest(".table").getBoundingClientRect().right + 1).map((cell) => cell.textContent)`), []string{})
	expect.Equal(t, "a short name is on one line", evaluate[bool](page, `document.querySelector("tr.topic button").offsetHeight < 30`), true)
	page.click(`tbody[data-key$="t0003"] button`)
	page.awaitFirst(`tbody[data-key$="t0003"] tr`, "shop.t0003 3 running 21", "#0 running 7")
}

func TestPageTakesNoErrorForAnAnswer(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]http.HandlerFunc{
		"hang": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"JSON": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"message":"no upstream","pipelines":[]}`)
		},
		"status": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"kind":"dedup-status"}`, http.StatusBadGateway)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failing atomic.Bool
			handler := fixed(estate(1)).Handler()
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if failing.Load() {
					fail(w, r)
				} else {
					handler.ServeHTTP(w, r)
				}
			}))
			t.Cleanup(proxy.Close)
			page := open(t, laptop, proxy.URL)
			page.awaitText("#verdict", "3 running")
			failing.Store(true)
			began := time.Now()
			page.awaitText("#silence", "The process does not answer")
			// The page gives a request up after 10 s, and must not wait for that.
			if took := time.Since(began); took > 8*time.Second {
				t.Errorf("the silence was shown after %v", took)
			}
			expect.Matches(t, `(Its last answer, on \d+ \w+, \d\d:\d\d:\d\d)`, page.text("#silence"))
			expectAll(t, page.text("#verdict, "+topicNames), "No answer", "shop.t0000")

			failing.Store(false)
			proxy.CloseClientConnections()
			page.awaitText("#verdict", "3 running")
			expect.Equal(t, "banner", page.text("#silence"), "")
		})
	}
}

func TestPageShowsTheLastStop(t *testing.T) {
	t.Parallel()
	p := healthyPartition(0)
	page, source, server := watch(t, laptop, named(billing, Snapshot{Partitions: []Partition{p}, BeatLimit: time.Hour}))
	page.awaitText("#verdict", "1 running")
	p.stop("input offsets 1200 to 1499 were deleted before they were read", "run `dedup resolve` to go on")
	source.set(named(billing, Snapshot{Partitions: []Partition{p}}))
	server.Close()
	page.awaitText("#silence", "The process has exited")
	expectAll(t, page.text("#verdict, .notice"), "Ended: 1 stopped", "Partition 0 stopped: input-deleted", "1200 to 1499", "Then restart the process")
}

func TestPageWorksBelowAPrefix(t *testing.T) {
	t.Parallel()
	routes, handler := http.NewServeMux(), fixed(estate(1)).Handler()
	routes.Handle("/ops/dedup/", http.StripPrefix("/ops/dedup", handler))
	routes.Handle("/slash/", http.StripPrefix("/slash/", handler))
	routes.Handle("/", http.StripPrefix("/bare", handler))
	site := httptest.NewServer(routes)
	t.Cleanup(site.Close)
	page := open(t, laptop, "about:blank")
	for _, path := range []string{"/ops/dedup/", "/slash/", "/bare"} {
		page.do(chromedp.Navigate(site.URL + path))
		page.awaitText("#verdict", "3 running")
	}
}
