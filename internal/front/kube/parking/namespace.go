package parking

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/access"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	// Any caller can have a namespace noticed, so those take only a part of the room.
	maxNamespaces, maxNoticed = 10_000, 1000
	// The API server is asked about the proxy's rights again after reviewEvery, or sooner if it did not say.
	reviewEvery, reviewAgain = time.Minute, 2 * time.Second
	reviewTimeout            = 20 * time.Second
	// reviewWait is the most that a create waits for the answer at one time.
	reviewWait = 2500 * time.Millisecond
	// liftPause is how long a namespace gets no more parked pods after a lift was refused there.
	liftPause = 30 * time.Second
)

// A namespace is what the lot knows of one. The lot's lock guards it.
type namespace struct {
	sweepAt        time.Time
	settledAt      time.Time // until then a parked pod may turn up unannounced
	suspendedUntil time.Time
	used           bool // the proxy has parked pods here

	allowed  bool
	reviewAt time.Time
	review   chan struct{} // closed at the end of the one under way
	said     bool          // that it cannot park

	lifts                                  *lifts
	liftFailedAt, liftRefusedAt, gaveWayAt time.Time
}

// namespaceLocked returns nil for one that the lot cannot follow.
func (l *Lot) namespaceLocked(name string) *namespace {
	n := l.namespaces[name]
	if n == nil && len(l.namespaces) < maxNamespaces && validation.IsDNS1123Label(name) == nil {
		n = &namespace{sweepAt: time.Now(), settledAt: l.began.Add(storedWithin)}
		l.namespaces[name] = n
		l.wakeSweeper()
	}
	return n
}

// Notice has the lot look after a namespace, in which an earlier proxy may have left pods.
func (l *Lot) Notice(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.namespaces) < maxNoticed {
		l.namespaceLocked(namespace)
	}
}

// Suspend has no more pods parked in the namespace for a while.
func (l *Lot) Suspend(name string, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.namespaceLocked(name); n != nil && time.Until(n.suspendedUntil) < d {
		n.suspendedUntil = time.Now().Add(d)
	}
}

// Accepts says that a pod which is parked in the namespace could be found and released again.
func (l *Lot) Accepts(ctx context.Context, name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.namespaceLocked(name)
	if n == nil || time.Now().Before(n.suspendedUntil) || time.Since(n.liftRefusedAt) < liftPause {
		return false
	}
	if n.review == nil && !time.Now().Before(n.reviewAt) {
		n.review = make(chan struct{})
		go l.review(name, n)
	}
	if review := n.review; review != nil && (!n.allowed || time.Since(n.reviewAt) > reviewEvery) { // a recent yes will do
		l.mu.Unlock()
		select {
		case <-review:
		case <-time.After(reviewWait):
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	n.used = n.used || n.allowed
	return n.allowed
}

var errDenied = errors.New("the proxy's account may not")

func (l *Lot) review(name string, n *namespace) {
	ctx, cancel := context.WithTimeout(l.ctx, reviewTimeout)
	defer cancel()
	err := l.may(ctx, "patch", name)
	if err == nil {
		err = l.may(ctx, "list", name)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	close(n.review)
	n.review, n.reviewAt = nil, time.Now().Add(reviewEvery)
	if err == nil || errors.Is(err, errDenied) {
		n.allowed = err == nil
	} else { // its last word stands
		n.reviewAt = time.Now().Add(reviewAgain)
	}
	if !n.allowed && !n.said && l.ctx.Err() == nil {
		l.SayCannotPark(name, explain.Error(err))
	}
	n.said = !n.allowed
}

// SayCannotPark logs what follows from that.
func (l *Lot) SayCannotPark(namespace, cause string) {
	if l.options.Client.Kind == podwatch.Job {
		l.options.Log.Warn("cannot park jobs, so no cool-down holds them", "namespace", namespace, "cause", cause)
	} else {
		l.options.Log.Warn("cannot park pods, so creates are held and refused instead", "namespace", namespace, "cause", cause)
	}
}

// may asks the API server about one of the proxy's own rights on the lot's kind.
func (l *Lot) may(ctx context.Context, verb, namespace string) error {
	answer, err := l.options.Client.REST.Post().AbsPath(access.Path).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).
		Body(access.Question(verb, l.options.Client.Kind.Group(), l.resource(), namespace)).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return err
	}
	switch allowed, err := access.Allowed(answer); {
	case err != nil:
		return front.OwnError(fmt.Errorf("the API server cannot say whether the proxy may %s %s: %s", verb, l.resource(), explain.Error(err)))
	case !allowed:
		return front.OwnError(fmt.Errorf("%w %s %s", errDenied, verb, l.resource()))
	default:
		return nil
	}
}

// A Snapshot lets a new process find the parked pods at once. Its JSON form is part of the state file.
type Snapshot struct {
	Proxy      string   `json:"proxy"`
	Namespaces []string `json:"namespaces"`
}

// Snapshot is nil if no pod has been parked.
func (l *Lot) Snapshot() *Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(l.namespaces)), func(name string) bool { return !l.namespaces[name].used })
	if len(names) == 0 {
		return nil
	}
	return &Snapshot{Proxy: l.options.Proxy, Namespaces: names}
}

// Restore takes over the pods of an earlier process. Call it before Run.
func (l *Lot) Restore(s Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.formerly = s.Proxy
	for _, name := range s.Namespaces {
		if n := l.namespaceLocked(name); n != nil {
			n.used = true
		}
	}
}
