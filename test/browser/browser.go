// Package browser opens pages in headless Chromium.
package browser

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

const patience = 30 * time.Second

var devTools = regexp.MustCompile(`DevTools listening on (ws://\S+)\n`)

// A Tab is the one tab of a browser. Its methods fail the test if they cannot do their work.
type Tab struct {
	tb   testing.TB
	page *rod.Page

	mu               sync.Mutex
	requests, errors []string
}

// Start runs a browser that resolves no names, until the test ends.
func Start(tb testing.TB) *Tab {
	tb.Helper()
	t := &Tab{tb: tb}
	program := component.Chromium.Path(tb)
	dir, err := suite.Dir("chromium") // not the test's own: its children write there while they die
	t.check(err)
	args := []string{
		program, "--headless", "--hide-scrollbars", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0", "--user-data-dir=" + dir, "about:blank",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it will not start as root otherwise
	}
	chromium := process.StartFor(tb, process.Spec{Name: "chromium", Dir: dir, Args: args})
	await.For(tb, "Chromium to listen", patience, func() bool { return devTools.MatchString(chromium.Log()) })

	browser := rod.New().Context(tb.Context()).ControlURL(devTools.FindStringSubmatch(chromium.Log())[1]).NoDefaultDevice()
	t.check(browser.Connect())
	t.page, err = browser.Page(proto.TargetCreateTarget{})
	t.check(err)
	go t.page.EachEvent(
		func(e *proto.NetworkRequestWillBeSent) { t.note(&t.requests, e.Request.URL) },
		func(e *proto.RuntimeExceptionThrown) { t.note(&t.errors, e.ExceptionDetails.Exception.Description) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source == proto.LogLogEntrySourceSecurity {
				t.note(&t.errors, e.Entry.Text)
			}
		},
	)()
	tb.Cleanup(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.errors) > 0 {
			tb.Errorf("the page threw errors or broke its content policy: %q", t.errors)
		}
	})
	return t
}

// Preload runs a script in each page that is opened from now on, before the page's own.
func (t *Tab) Preload(script string) {
	t.tb.Helper()
	_, err := t.page.EvalOnNewDocument(script)
	t.check(err)
}

// Open loads a page.
func (t *Tab) Open(url string) {
	t.tb.Helper()
	t.check(t.page.Timeout(patience).Navigate(url))
	t.check(t.page.Timeout(patience).WaitLoad())
}

// Resize sets the size of the viewport.
func (t *Tab) Resize(width, height int) {
	t.tb.Helper()
	t.check(t.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height}))
}

// Eval returns the value of a JavaScript expression, as a string.
func (t *Tab) Eval(expression string) string {
	t.tb.Helper()
	result, err := t.page.Timeout(patience).Eval("() => String(" + expression + ")")
	t.check(err)
	return result.Value.Str()
}

// Text returns the text that a reader sees in the body.
func (t *Tab) Text() string {
	t.tb.Helper()
	return t.Eval("document.body.innerText")
}

// Await waits until a reader sees this text.
func (t *Tab) Await(text string) {
	t.tb.Helper()
	if !await.Within(patience, func() bool { return strings.Contains(t.Text(), text) }) {
		t.tb.Fatalf("the page never showed %q; it shows:\n%s", text, t.Text())
	}
}

// Click clicks with the mouse.
func (t *Tab) Click(selector string) {
	t.tb.Helper()
	t.check(t.element(selector).Click(proto.InputMouseButtonLeft, 1))
}

// Type enters text into a field.
func (t *Tab) Type(selector, text string) {
	t.tb.Helper()
	t.check(t.element(selector).Input(text))
}

// Requests returns the URL of every request so far.
func (t *Tab) Requests() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

func (t *Tab) element(selector string) *rod.Element {
	t.tb.Helper()
	element, err := t.page.Timeout(patience).Element(selector)
	if err != nil {
		t.tb.Fatalf("finding %s: %v", selector, err)
	}
	return element
}

func (t *Tab) note(list *[]string, item string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(*list, item)
}

func (t *Tab) check(err error) {
	t.tb.Helper()
	if err != nil {
		t.tb.Fatal(err)
	}
}
