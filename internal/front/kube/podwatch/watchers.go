// Package podwatch follows the pods that the proxy has admitted, and reports their fates to their starts.
package podwatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// firstListWait is the most that a create waits for its watch to begin. Without the
// wait, a pod that fails and is deleted at once would never be seen.
const firstListWait = 250 * time.Millisecond

// maxNarrowWatches is the number of watches past which new workloads share their namespace's.
const maxNarrowWatches = 1000

// So many watchers list, and replay, at one time. After a restart or a dropped link all want to.
const maxLists, maxBacklogs = 8, 12

// Watchers runs one watcher for each scope that has pods to follow.
type Watchers struct {
	client    Client
	startOf   StartMaker
	log       *slog.Logger
	ctx       context.Context
	running   sync.WaitGroup
	inspector *inspector

	lists, backlogs *semaphore.Weighted

	mu      sync.Mutex
	byScope map[Scope]*Watcher
}

// New returns watchers that run until ctx ends. It opens no connection.
func New(ctx context.Context, client Client, startOf StartMaker, log *slog.Logger) *Watchers {
	ws := &Watchers{
		client: client, startOf: startOf, log: log, ctx: ctx, byScope: map[Scope]*Watcher{},
		lists: semaphore.NewWeighted(maxLists), backlogs: semaphore.NewWeighted(maxBacklogs),
	}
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
