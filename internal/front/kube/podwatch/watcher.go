package podwatch

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

const (
	watchSpan    = 30 * time.Second
	listPageSize = 250
	minPause     = 200 * time.Millisecond
	maxPause     = 4 * time.Second
)

// A Watcher feeds the pods of one scope to its ledger.
type Watcher struct {
	ledger
	// Name is its scope as text.
	Name  string
	loop  Loop
	begun context.Context // ends with the first list, or the wait for it
	begin context.CancelFunc
}

func (ws *Watchers) newWatcher(scope Scope) *Watcher {
	log := ws.log.With("namespace", scope.Namespace, "selector", scope.Selector)
	w := &Watcher{Name: scope.String(), ledger: ledger{pods: map[types.UID]*followed{}, jobs: map[types.UID]*followedJob{}}}
	w.inspector = ws.inspector
	w.loop = Loop{
		Client: ws.client, Scope: scope, Span: watchSpan, MinPause: minPause, MaxPause: maxPause, List: w.list,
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

func (w *Watcher) step(ctx context.Context) {
	began := time.Now()
	if w.loop.Step(ctx); w.missesPod(began) {
		w.loop.synced = false
	}
}

func (w *Watcher) list(ctx context.Context) (string, error) {
	defer w.begin()
	began := time.Now()
	options := metav1.ListOptions{Limit: listPageSize}
	for {
		page, err := w.loop.Client.List(ctx, w.Scope(), options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			w.Record(watch.Added, &page.Items[i], true)
		}
		if options.Continue = page.Continue; options.Continue == "" {
			w.dropMissing(began)
			return page.ResourceVersion, nil
		}
	}
}
