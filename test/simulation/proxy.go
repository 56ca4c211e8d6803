package simulation

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/server"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const (
	longestDowntime = 3 * time.Second
	stateFile       = "state.json"
)

// A life is one process of the proxy. Each has a directory of its own, with a copy of the last one's files.
type life struct {
	server     *server.Server
	front, api *memnet.Link
	apiServer  *http.Server
	callers    *http.Transport
}

func (w *world) stateDir(life int) string { return filepath.Join(w.dir, strconv.Itoa(life)) }

func (w *world) startProxy() {
	l := &life{front: memnet.NewLink(), api: memnet.NewLink()}
	l.callers = &http.Transport{DialContext: l.front.Dial, DisableCompression: true, MaxIdleConnsPerHost: 64}
	l.apiServer = &http.Server{Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.running.Add(1)
		defer w.running.Done()
		w.serveAPI(l, rw, r)
	})}
	w.running.Go(func() { _ = l.apiServer.Serve(l.api) })

	w.mu.Lock()
	w.noteLocked("proxy starts", "")
	w.mendSettingsLocked()
	cfg, err := config.Load(w.settingsFile())
	w.tookSettingsLocked()
	w.mu.Unlock()
	must(err)
	path := filepath.Join(w.stateDir(w.lives), stateFile)
	cfg = cfg.Overruled(func(cfg *config.Config) { cfg.State.File = path })
	l.server, err = server.Start(cfg, server.Options{
		Kubernetes: &rest.Config{Host: "http://api.invalid", Dial: l.api.Dial}, Name: "simulated", Namespaces: namespaces,
		Log: slog.New(&logReader{world: w, life: l}),
		Listen: func(_ context.Context, _, address string) (net.Listener, error) {
			if address == cfg.Kubernetes.Listen {
				return l.front, nil
			}
			return memnet.NewLink(), nil
		},
	})
	must(err)
	w.locked(func() { w.proxy = l })
}

// killProxy is kill -9: from this instant nothing that the process does reaches the network, or the
// files of the next. Its goroutines are then wound up out of sight. undo, if set, is given those files.
func (w *world) killProxy(undo func(dir string)) {
	synctest.Wait()
	l := w.proxy
	w.locked(func() {
		w.noteEndOfLifeLocked(w.now() - savedWithin)
		w.proxy, w.lives = nil, w.lives+1
	})
	from, to := w.stateDir(w.lives-1), w.stateDir(w.lives)
	must(os.CopyFS(to, os.DirFS(from)))
	if undo != nil {
		undo(to)
	}
	if w.trace != nil {
		saved, _ := os.ReadFile(filepath.Join(to, stateFile))
		fmt.Fprintf(w.trace, "%11.6f state file: %s\n", w.now().Seconds(), bytes.TrimSpace(saved))
	}
	l.cut()
	w.running.Go(func() {
		_ = l.server.Close()
		must(os.RemoveAll(from))
	})
}

// stopProxy is SIGTERM.
func (w *world) stopProxy() {
	l := w.proxy
	must(l.server.Close())
	w.locked(func() {
		w.noteEndOfLifeLocked(w.now())
		w.proxy = nil
	})
	l.cut()
}

func (l *life) cut() {
	l.api.Cut()
	l.front.Cut()
	_ = l.apiServer.Close()
}

// keepRestarting lasts as long as the storm. Half of the kills are aimed between a write and its answer.
func (w *world) keepRestarting() {
	for {
		pause := w.between(time.Millisecond, 2*w.restartEvery)
		if w.now()+pause > w.storm || !w.rest(pause) {
			return
		}
		var way int
		w.locked(func() { way = w.random.IntN(10) })
		if way%2 == 1 {
			select {
			case <-w.written:
			case <-time.After(w.restartEvery / 2):
			}
		}
		if w.now() > w.storm {
			return
		}
		switch {
		case way == 0:
			w.hit(stop, "")
			w.stopProxy()
		case way%4 == 2 && w.killInSave(way == 2):
		default:
			w.hit(kill, "")
			w.killProxy(nil)
		}
		time.Sleep(w.between(time.Millisecond, longestDowntime))
		w.startProxy()
		w.locked(w.checkLocked)
	}
}

// A logReader learns from the proxy's log when it has reloaded.
type logReader struct {
	world *world
	life  *life
}

func (r *logReader) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (r *logReader) WithAttrs([]slog.Attr) slog.Handler               { return r }
func (r *logReader) WithGroup(string) slog.Handler                    { return r }

func (r *logReader) Handle(_ context.Context, record slog.Record) error {
	w := r.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.proxy != r.life {
		return nil
	}
	if w.trace != nil {
		text := record.Message
		record.Attrs(func(attr slog.Attr) bool {
			text += " " + attr.String()
			return true
		})
		fmt.Fprintf(w.trace, "%11.6f log: %s\n", w.now().Seconds(), text)
	}
	switch record.Message {
	case "configuration reloaded":
		w.tookSettingsLocked()
		w.hitLocked(reload, "")
	case "reload failed: the old configuration stays":
		w.hitLocked(reload, "with an error")
	}
	return nil
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
