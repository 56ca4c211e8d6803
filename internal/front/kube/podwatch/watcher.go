package podwatch

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

const (
	watchSpan    = 30 * time.Second
	listPageSize = 250
	minPause     = 200 * time.Millisecond
	maxPause     = 4 * time.Second
	// maxBrokenReplays in a row, each after a list that worked, show that lists will have to do.
	maxBrokenReplays = 8
)

// A Watcher feeds the pods of one scope to its ledger.
type Watcher struct {
	ledger
	// Name is its scope as text.
	Name  string
	loop  Loop
	lists *semaphore.Weighted
	begun context.Context // ends with the first list, or the wait for it
	begin context.CancelFunc

	brokenReplays int
}

func (ws *Watchers) newWatcher(scope Scope) *Watcher {
	log := ws.log.With("namespace", scope.Namespace, "selector", scope.Selector)
	w := &Watcher{Name: scope.String(), lists: ws.lists, ledger: ledger{pods: map[types.UID]*followed{}, jobs: map[types.UID]*followedJob{}}}
	w.sending = map[*admission.Start]admission.Worker{}
	w.startOf = func(origin Origin, admitted *admission.Start, pod types.UID) *admission.Start {
		return ws.startOf(origin, admitted, w.Name, pod)
	}
	w.inspector = ws.inspector
	w.loop = Loop{
		Client: ws.client, Scope: scope, Span: watchSpan, MinPause: minPause, MaxPause: maxPause, List: w.list, Backlogs: ws.backlogs,
		See: func(_ context.Context, kind watch.EventType, pod *corev1.Pod, late bool) error {
			w.Record(kind, pod, late)
			return nil
		},
		Sighted: func() {
			if w.setBlind(false) {
				log.Info("pod watch restored")
			}
		},
		Blinded: func(cause error) {
			if w.setBlind(true) {
				log.Warn("pod watch is down: creates go on, but pods that fail are not seen and the caps are lifted", "cause", explain.Error(cause))
			}
		},
	}
	return w
}

// Scope may be wider than the one that was asked for.
func (w *Watcher) Scope() Scope { return w.loop.Scope }

// Version is that of the latest news, or "" if there has been none.
func (w *Watcher) Version() string {
	version := w.loop.resumeFrom()
	if from := load(&w.loop.rewoundFrom); older(version, from) {
		return from
	}
	return version
}

func (w *Watcher) step(ctx context.Context) {
	began := time.Now()
	if w.loop.Step(ctx); w.loop.synced {
		w.heardUntil(time.Now())
	}
	if w.missesPod(began) {
		w.loop.synced = false
	}
}

func (w *Watcher) list(ctx context.Context) (string, error) {
	began := w.beginList()
	version, err := w.listInTurn(ctx)
	if w.begin(); err != nil {
		return "", err
	}
	missing := w.endList(began)
	if err := w.catchUp(ctx, version, missing, began); err != nil {
		return "", err
	}
	w.caughtUp(missing, version, began)
	w.heardUntil(began)
	if older(version, w.loop.resumeFrom()) {
		version = w.loop.resumeFrom()
	}
	return version, nil
}

// catchUp replays as far as a list, which does not show the pods that have failed and been deleted.
func (w *Watcher) catchUp(ctx context.Context, version string, missing []types.UID, began time.Time) (err error) {
	for news := true; news && older(w.loop.resumeFrom(), version) && w.awaits(missing, began); {
		if news, err = w.loop.replay(ctx); news {
			w.brokenReplays = 0
		}
	}
	if w.brokenReplays++; err == nil || w.brokenReplays > maxBrokenReplays {
		w.brokenReplays = 0
		return nil
	}
	return err
}

func (w *Watcher) listInTurn(ctx context.Context) (string, error) {
	if err := w.loop.awaitTurn(ctx, w.lists); err != nil {
		return "", err
	}
	defer w.lists.Release(1)
	return w.loop.Client.Each(ctx, w.Scope(), listPageSize, w.recordListed)
}
