// Package parking keeps the pods that were created with rmproxy's scheduling gate, and lifts the
// gate of each when admission releases it. The pods themselves are its only record.
// A second lot keeps suspended Jobs in the same way, as their stand-ins.
package parking

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	maxLifts = 16 // at one time, in one namespace
	// choresPerSecond paces renewals and sweeps, and apart from those each namespace's retries.
	choresPerSecond = 5
	// emptyTimeout is how long a proxy that stops tries to release its pods.
	emptyTimeout = 15 * time.Second
	remembered   = 30 * time.Second
)

// Options are what a lot needs.
type Options struct {
	// Proxy is a name that no other proxy has, and that this one keeps across a restart.
	Proxy  string
	Client podwatch.Client // of the kind that the lot keeps
	// Adopt is given each parked pod that nobody keeps, and should have it kept.
	Adopt func(ctx context.Context, pod *corev1.Pod, template string)
	Log   *slog.Logger
}

// A Lot is safe for concurrent use.
type Lot struct {
	options Options
	ctx     context.Context
	began   time.Time
	chores  *rate.Limiter
	sweep   chan struct{} // says that a namespace is due sooner than it was

	mu         sync.Mutex
	pods       map[types.UID]*pod
	namespaces map[string]*namespace
	lifting    int
	formerly   string // the name of the proxy whose state this one has
}

// Terms are how one pod is kept.
type Terms struct {
	Start    *admission.Start
	Template string
	// Due, if set, is when its manager's patience is nearly over.
	Due time.Time
	// Avoid returns the nodes that it should keep off.
	Avoid func() []string
}

type pod struct {
	Terms
	namespace, name string
	uid             types.UID
	resources       string // that it holds in a quota, with commas between
	lifts           *lifts

	// The lot's lock guards the rest.
	renewAt  time.Time
	released bool
	liftedAt time.Time
}

// New returns a lot that works until ctx ends. It opens no connection; call Run.
func New(ctx context.Context, options Options) *Lot {
	return &Lot{
		options: options, ctx: ctx, began: time.Now(), chores: rate.NewLimiter(choresPerSecond, choresPerSecond),
		sweep: make(chan struct{}, 1), pods: map[types.UID]*pod{}, namespaces: map[string]*namespace{},
	}
}

// Run renews the leases, and looks for pods that nobody keeps, until the lot's context ends.
func (l *Lot) Run() {
	var running sync.WaitGroup
	running.Go(l.keepRenewing)
	l.keepSweeping()
	running.Wait()
}

// Keep lifts the gate of a stored pod once its start is released.
func (l *Lot) Keep(stored *corev1.Pod, terms Terms) {
	p := &pod{Terms: terms, namespace: stored.Namespace, name: stored.Name, uid: stored.UID}
	if l.options.Client.Kind == podwatch.Pod { // a suspended Job holds none
		p.resources = resourcesOf(stored)
	}
	if Applied(stored.ManagedFields) { // its next apply would conflict with a preference
		p.Avoid = func() []string { return nil }
	}
	if lease, _ := time.Parse(time.RFC3339, stored.Annotations[leaseKey]); stored.Annotations[proxyKey] == l.options.Proxy {
		p.renewAt = renewalOf(lease)
	}
	l.mu.Lock()
	l.pods[p.uid], p.lifts = p, l.liftsLocked(p.namespace)
	l.mu.Unlock()
	p.Start.AwaitRelease(p.Due, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		p.released = true
		l.lifting++
		go l.lift(p)
	})
}

// Empty is for a proxy that has stopped parking. It returns when its pods have lost their gates,
// those that it had not heard of too, or when it is no use to wait.
func (l *Lot) Empty() {
	ctx, cancel := context.WithTimeout(l.ctx, emptyTimeout)
	defer cancel()
	var errs []error
	if s := l.Snapshot(); s != nil {
		for _, name := range s.Namespaces {
			errs = append(errs, eachParked(ctx, l.options.Client, name, l.claim))
		}
	}
	for l.beingLifted() > 0 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	if errors.Join(errs...) != nil || l.beingLifted() > 0 {
		l.options.Log.Error(l.resource() + ` may stay parked: the next proxy will take them over, or run "rmproxy release"`)
	}
}

func (l *Lot) resource() string { return l.options.Client.Kind.Resource() }

func (l *Lot) beingLifted() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lifting
}

// Owns says that a pod with the gate does not have it from another proxy, in front of this one.
func (l *Lot) Owns(pod *corev1.Pod) bool {
	return cmp.Or(pod.Annotations[proxyKey], l.options.Proxy) == l.options.Proxy
}

// kept forgets the pods that are no longer parked, once no list under way can show them so.
func (l *Lot) kept() []*pod {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.pods, func(_ types.UID, p *pod) bool {
		return !p.released && p.Start.Over() || !p.liftedAt.IsZero() && time.Since(p.liftedAt) > remembered
	})
	return slices.Collect(maps.Values(l.pods))
}

func (l *Lot) rest(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.ctx.Done():
		return false
	}
}
