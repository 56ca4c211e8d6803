// Package podwatch follows the pods that the proxy has admitted, and reports their fates to their starts.
package podwatch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// firstListWait is the most that a create waits for its watch to begin. Without the
// wait, a pod that fails and is deleted at once would never be seen.
const firstListWait = 250 * time.Millisecond

// maxNarrowWatches is the number of watches past which new workloads share their namespace's.
const maxNarrowWatches = 1000

// Watchers runs one watcher for each scope that has pods to follow.
type Watchers struct {
	client    Client
	log       *slog.Logger
	ctx       context.Context
	running   sync.WaitGroup
	inspector *inspector

	mu      sync.Mutex
	byScope map[Scope]*Watcher
}

// New returns watchers that run until ctx ends. It opens no connection.
func New(ctx context.Context, client Client, log *slog.Logger) *Watchers {
	ws := &Watchers{client: client, log: log, ctx: ctx, byScope: map[Scope]*Watcher{}}
	ws.inspector = ws.newInspector()
	ws.running.Go(ws.keepInspecting)
	return ws
}

// Expect returns the scope's watcher, ready for a pod that is about to be created or
// looked up. Call its Expected method afterwards.
func (ws *Watchers) Expect(ctx context.Context, scope Scope) *Watcher {
	ws.mu.Lock()
	if ws.byScope[scope] == nil && len(ws.byScope) >= maxNarrowWatches {
		scope.Selector = ""
	}
	w, ok := ws.byScope[scope]
	if !ok {
		w = ws.newWatcher(scope)
		ws.startLocked(w)
	}
	w.expect()
	ws.mu.Unlock()
	select {
	case <-w.begun.Done():
	case <-ctx.Done():
	}
	return w
}

func (ws *Watchers) startLocked(w *Watcher) {
	w.begun, w.begin = context.WithTimeout(ws.ctx, firstListWait)
	ws.byScope[w.Scope()] = w
	ws.running.Go(func() {
		for ws.ctx.Err() == nil && !ws.retire(w) {
			w.step(ws.ctx)
		}
	})
}

func (ws *Watchers) retire(w *Watcher) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	idle := w.endIfIdle()
	if idle {
		delete(ws.byScope, w.Scope())
	}
	return idle
}

// Health counts the watches that work, and those that are down.
func (ws *Watchers) Health() (up, down int) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byScope {
		w.mu.Lock()
		if w.blind {
			down++
		}
		w.mu.Unlock()
	}
	return len(ws.byScope) - down, down
}

// Wait returns once the context has ended every watch.
func (ws *Watchers) Wait() { ws.running.Wait() }

// A Snapshot lets a watch replay what happened while the proxy was down, which shows even
// the pods that failed and were deleted. Its JSON form is part of the state file.
type Snapshot struct {
	Scope           string `json:"scope"`
	ResourceVersion string `json:"resource_version"`
}

// Snapshots says how far each watch has come.
func (ws *Watchers) Snapshots() (all []Snapshot) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for scope, w := range ws.byScope {
		all = append(all, Snapshot{scope.String(), w.loop.resumeFrom()})
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Compare(a.Scope, b.Scope) })
	return all
}

// Restore follows the pods of an earlier process. Call it before any Expect.
func (ws *Watchers) Restore(snapshots []Snapshot, starts []admission.RestoredStart) {
	byScope := map[string]*Watcher{}
	for _, saved := range starts {
		if byScope[saved.Worker.Scope] == nil {
			namespace, selector, _ := strings.Cut(saved.Worker.Scope, "/")
			byScope[saved.Worker.Scope] = ws.newWatcher(Scope{namespace, selector})
		}
		byScope[saved.Worker.Scope].pods[types.UID(saved.Worker.ID)] = &followed{start: saved.Start}
	}
	for _, saved := range snapshots {
		if w := byScope[saved.Scope]; w != nil {
			w.loop.version.Store(&saved.ResourceVersion)
		}
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range byScope {
		ws.startLocked(w)
	}
}
