package browser

import (
	"os"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/rmproxy/rmproxy/test/await"
)

// aimTime is longer than the status page ignores a button that has moved.
const aimTime = 1200 * time.Millisecond

// Want fails the test, and goes on, unless a JavaScript expression has this value.
func (t *Tab) Want(expression, value string) {
	t.tb.Helper()
	if got := t.Eval(expression); got != value {
		t.tb.Errorf("%s = %q, want %q", expression, got, value)
	}
}

// Aim scrolls to an element, and returns its middle once it has stood still for a while, as a person would.
func (t *Tab) Aim(selector string) (at proto.Point) {
	t.tb.Helper()
	since := time.Now()
	await.For(t.tb, selector+" to stand still", patience, func() bool {
		element := t.element(selector)
		_, err := element.Eval(`() => this.scrollIntoView({block: "nearest"})`)
		t.check(err)
		shape, err := element.Shape()
		t.check(err)
		if now := *shape.OnePointInside(); now != at {
			at, since = now, time.Now()
		}
		return time.Since(since) > aimTime
	})
	return at
}

// Press aims, and clicks.
func (t *Tab) Press(selector string) {
	t.tb.Helper()
	t.ClickAt(t.Aim(selector), 1)
}

// ClickAt clicks whatever is there. The count is 2 for the second half of a double click.
func (t *Tab) ClickAt(at proto.Point, count int) {
	t.tb.Helper()
	t.check(t.page.Mouse.MoveTo(at))
	t.check(t.page.Mouse.Click(proto.InputMouseButtonLeft, count))
}

// UseTouch gives the tab a touch screen in place of its mouse.
func (t *Tab) UseTouch() {
	t.tb.Helper()
	t.check(t.page.Mouse.MoveTo(proto.Point{}))
	t.check(proto.EmulationSetTouchEmulationEnabled{Enabled: true}.Call(t.page))
}

// TapAt taps whatever is there.
func (t *Tab) TapAt(at proto.Point) {
	t.tb.Helper()
	t.check(t.page.Touch.Tap(at.X, at.Y))
}

// Key presses a key and lets it go.
func (t *Tab) Key(key input.Key) {
	t.tb.Helper()
	t.check(t.page.Keyboard.Type(key))
}

// SetZone puts the reader in a time zone, such as "Asia/Kolkata".
func (t *Tab) SetZone(zone string) {
	t.tb.Helper()
	t.check(proto.EmulationSetTimezoneOverride{TimezoneID: zone}.Call(t.page))
}

// Picture saves the whole page as NAME.png in $RMPROXY_PICTURES, if that is set.
func (t *Tab) Picture(name string) {
	t.tb.Helper()
	if dir := os.Getenv("RMPROXY_PICTURES"); dir != "" {
		png, err := t.page.Screenshot(true, nil)
		t.check(err)
		t.check(os.WriteFile(dir+"/"+name+".png", png, 0o644))
	}
}
