package fronts

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing/synctest"
	"time"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/server"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const (
	frontAddress = "127.0.0.1:7470"
	// ampleBudget is never spent, and makes the proxy's status show what it has charged.
	ampleBudget = 1_000_000
	// savedWithin is how soon the state file has a change.
	savedWithin = 100 * time.Millisecond
	// reloadedWithin allows for a stop, during which no file is read.
	reloadedWithin = 13 * time.Second
)

var tunings = []string{
	"", "", "", "limiter.rate = 2\nlimiter.burst = 3", "limiter.max_starting = 3", "limiter.max_live = 6",
	"breaker.cooldown = \"2s\"", "breaker.failures = 2",
}

// A process is the proxy, across its lives.
type process struct {
	proxy *life // nil while it is down
	lives int
	// aim is set while a kill waits for a call that has been carried out. If it strikes at once, the answer is lost.
	aim          chan struct{}
	strikeAtOnce bool

	observes      bool
	observedUntil time.Duration
}

// A life has a directory of its own, with a copy of the last one's files.
type life struct {
	server *server.Server
	front  *memnet.Link
	ctx    context.Context // ends with it
	die    context.CancelFunc
}

func (w *world) settingsFile() string { return filepath.Join(w.dir, "rmproxy.toml") }
func (w *world) lifeDir() string      { return filepath.Join(w.dir, strconv.Itoa(w.lives)) }
func (w *world) mayObserve() bool     { return w.now() < w.observedUntil }

// configure is an operator who edits the file throughout the storm, and then goes back to the defaults.
// Each version has a budget of its own, by which its reload shows.
func (w *world) configure() {
	budget, tuning, observes := ampleBudget+w.random.IntN(ampleBudget), "", false
	if w.storms() {
		if tuning, observes = oneOf(w, tunings...), !w.strict && w.oneIn(25); w.oneIn(4) {
			budget = w.spent + 1 + w.random.IntN(6)
		}
	}
	if observes {
		tuning, w.observedUntil = `mode = "observe"`, math.MaxInt64
	} else if w.observes {
		w.observedUntil = w.now() + reloadedWithin
	}
	w.observes = observes
	text := fmt.Sprintf("breaker.budget = %d\nbreaker.min_run = \"0s\"\n%s\n", budget, tuning)
	w.note("operator writes %s", strings.ReplaceAll(text, "\n", "; "))
	must(os.WriteFile(w.settingsFile(), []byte(text+w.stage.settings()), 0o600))
}

func (w *world) startProxy() {
	w.note("proxy starts")
	l, dir := &life{front: memnet.NewLink()}, w.lifeDir()
	l.ctx, l.die = context.WithCancel(context.Background())
	must(os.MkdirAll(dir, 0o700))
	cfg, err := config.Load(w.settingsFile())
	must(err)
	options := server.Options{NotesIn: dir, Log: w.logger(l), Listen: func(_ context.Context, _, address string) (net.Listener, error) {
		if address == frontAddress {
			return l.front, nil
		}
		return memnet.NewLink(), nil
	}}
	w.stage.connect(l, &options)
	l.server, err = server.Start(cfg.Overruled(func(cfg *config.Config) { cfg.State.File = filepath.Join(dir, "state.json") }), options)
	must(err)
	w.proxy, w.budget, w.exhaustedAt = l, 0, 0
	w.check()
}

func (w *world) logger(l *life) *slog.Logger {
	if w.trace == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(w.trace, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			a.Value = slog.Float64Value(w.now().Seconds())
		} else if l.ctx.Err() != nil {
			return slog.Attr{}
		}
		return a
	}}))
}

// dialProxy is the manager's way to whichever life there is.
func (w *world) dialProxy(ctx context.Context, network, address string) (net.Conn, error) {
	var l *life
	if w.locked(func() { l = w.proxy }); l == nil {
		return nil, errRefused
	}
	return l.front.Dial(ctx, network, address)
}

var errRefused = &net.OpError{Op: "dial", Err: os.ErrClosed}

// killProxy is kill -9: from this instant nothing that the process does reaches the network, or the
// files of the next. Its goroutines are then wound up out of sight.
func (w *world) killProxy() {
	w.await(synctest.Wait)
	l, from := w.proxy, w.lifeDir()
	w.lives++
	must(os.CopyFS(w.lifeDir(), os.DirFS(from)))
	notes, _ := filepath.Glob(filepath.Join(w.lifeDir(), "rmproxy-*"))
	for _, dir := range notes {
		must(os.Chmod(dir, 0o700))
	}
	w.bury()
	w.running.Go(func() {
		_ = l.server.Close()
		must(os.RemoveAll(from))
	})
}

func (w *world) bury() {
	w.proxy.front.Cut()
	w.proxy.die()
	w.proxy = nil
}

// keepRestarting lasts as long as the storm. Most kills are aimed at a call: before its answer, or just after.
func (w *world) keepRestarting() {
	every := oneOf(w, 3*time.Second, 10*time.Second, 30*time.Second, time.Hour)
	for w.rest(min(w.between(1, 2*every), w.storm-w.now())) && w.storms() {
		if w.oneIn(5) {
			w.hit(stop, "")
			l := w.proxy
			w.await(func() { must(l.server.Close()) })
			w.bury()
		} else {
			w.takeAim()
			w.hit(kill, "")
			w.killProxy()
		}
		w.rest(w.between(1, 2*time.Second))
		w.startProxy()
	}
}

func (w *world) takeAim() {
	if w.oneIn(4) {
		return
	}
	aim := make(chan struct{})
	w.aim, w.strikeAtOnce = aim, w.oneIn(2)
	w.await(func() {
		select {
		case <-aim:
		case <-time.After(3 * time.Second):
		}
	})
	if w.aim = nil; !w.strikeAtOnce {
		w.rest(w.between(1, 2*savedWithin))
	}
}

// answers says whether the proxy gets the answer to a call that has been carried out.
func (w *world) answers(l *life, call string) bool {
	if w.aim != nil {
		close(w.aim)
		if w.aim = nil; w.strikeAtOnce {
			w.await(func() { <-l.ctx.Done() })
		}
	}
	return w.proxy == l && !w.strikes(lostAnswer, call)
}
