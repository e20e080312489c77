package monitor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// browser is the one Chromium of all tests. The first test that needs it starts it.
var browser struct {
	mutex sync.Mutex
	ctx   context.Context
	stop  func()
}

func TestMain(m *testing.M) {
	m.Run()
	if browser.stop != nil {
		browser.stop()
	}
}

func startBrowser(t *testing.T) context.Context {
	t.Helper()
	browser.mutex.Lock()
	defer browser.mutex.Unlock()
	if browser.ctx != nil {
		return browser.ctx
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findTool(t, "chromium")), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium does not start as root without it.
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	browser.stop = func() {
		cancel()
		release()
	}
	expect.NoError(t, chromedp.Do(ctx))
	browser.ctx = ctx
	return ctx
}

type screen struct{ width, height int64 }

var laptop, phone = screen{1280, 800}, screen{320, 568}

// tab is one open page. An exception in the page fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, size screen, address string) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(startBrowser(t))
	page := tab{t, ctx}
	page.do(chromedp.EmulateViewport(size.width, size.height))
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Error(message)
			}
		}
	})
	t.Cleanup(func() {
		page.keepScreenshot("")
		closeTab()
		watching.Wait()
	})
	page.do(chromedp.Navigate(address))
	return page
}

// keepScreenshot saves the page for a person to look at, if TEST_SCREENSHOTS names a folder.
func (p tab) keepScreenshot(suffix string) {
	if folder := os.Getenv("TEST_SCREENSHOTS"); folder != "" {
		image, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		expect.NoError(p.t, err, os.WriteFile(filepath.Join(folder, strings.ReplaceAll(p.t.Name(), "/", "-")+suffix+".png"), image, 0o600))
	}
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	expect.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func evaluate[Value any](p tab, expression string) Value {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[Value](expression))
	expect.NoError(p.t, err)
	return value
}

// text is what a reader sees in the elements that match, one on each line, with cells apart by a space.
func (p tab) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((node) => node.checkVisibility())
		.map((node) => node.innerText.replace(/\s+/g, " ").trim()).join("\n")`, selector))
}

func (p tab) await(selector, want string, holds func(text, want string) bool) {
	p.t.Helper()
	for deadline := time.Now().Add(expect.Patience / 4); !holds(p.text(selector), want); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s lacks %q:\n%s", selector, want, p.text(selector))
		}
	}
}

func (p tab) awaitText(selector string, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		p.await(selector, part, strings.Contains)
	}
}

// awaitFirst waits until the elements that match begin with these.
func (p tab) awaitFirst(selector string, lines ...string) {
	p.t.Helper()
	p.await(selector, strings.Join(lines, "\n"), strings.HasPrefix)
}

// click uses the mouse on the first element that matches, which must be there.
func (p tab) click(selector string) {
	p.t.Helper()
	x, y := p.middleOf(selector)
	p.do(chromedp.MouseClickXY(x, y))
}

// selectText clicks three times, which selects a paragraph or a cell.
func (p tab) selectText(selector string) {
	p.t.Helper()
	x, y := p.middleOf(selector)
	p.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(3)))
}

func (p tab) middleOf(selector string) (x, y float64) {
	p.t.Helper()
	middle := evaluate[[2]float64](p, fmt.Sprintf(`{
		const node = document.querySelector(%q);
		node.scrollIntoView({ block: "center" });
		const box = node.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, selector))
	return middle[0], middle[1]
}
