// Package admission decides which starts may go, and learns from how they end. It
// knows no protocol: a front names the workload, asks, and reports what it sees.
//
// News goes one way: front, Start, blame, Trial, observers. Locks are taken in this order:
// core, limiter, workload, then breaker or fleet. Observers are served after all are released.
package admission

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const (
	maxWorkloads = 10_000
	// forgetAfter is how long a workload with nothing to remember stays listed.
	forgetAfter = 10 * time.Minute
	// abandonedAfter lets a full table drop the spent budgets and pauses of jobs that are gone.
	abandonedAfter = 24 * time.Hour
	// evictionTries bounds the search for an idle workload when the table is full.
	evictionTries = 100
)

// Core holds every workload. It is safe for concurrent use.
type Core struct {
	log       *slog.Logger
	tracer    trace.Tracer
	observers atomic.Pointer[[]Observer]
	observing atomic.Bool
	stopping  atomic.Bool
	creates   blame.Creates
	sharing   atomic.Pointer[Fleet]
	heard     atomic.Pointer[heard]
	unsaved   chan struct{}
	journal   Journal
	roll      roll
	outbox    outbox
	evidence  *cache.LRUExpireCache // of exhibit, by workload

	mu        sync.Mutex
	policies  Policies
	workloads map[string]*Workload
}

// New returns a core with no workloads.
func New(policies Policies, log *slog.Logger) *Core {
	c := &Core{
		log: log, tracer: noop.Tracer{}, unsaved: make(chan struct{}, 1),
		policies: policies, workloads: map[string]*Workload{}, evidence: cache.NewLRUExpireCache(maxExhibits),
	}
	c.observers.Store(new([]Observer))
	return c
}

// Workload returns the named workload, adding it with the given profile if it is new.
// Ask again for each request, since idle ones are forgotten. The error is a *Refusal
// when there is no room for another.
func (c *Core) Workload(name string, profile Profile) (*Workload, error) {
	defer c.outbox.serve()
	c.mu.Lock()
	defer c.mu.Unlock()
	w, ok := c.workloads[name]
	if !ok {
		if len(c.workloads) >= maxWorkloads && !c.evictLocked() {
			return nil, &Refusal{
				Workload: name, Decision: QueueFull, RetryAfter: time.Second,
				Rule: fmt.Sprintf("the proxy follows %d workloads already, which is its limit", maxWorkloads),
			}
		}
		var err error
		if w, err = newWorkload(c, name, profile, newBreaker); err != nil {
			return nil, err
		}
		c.addLocked(w)
	}
	w.lastAsked = time.Now()
	return w, nil
}

func (c *Core) addLocked(w *Workload) {
	w.lastAsked, w.expiry = time.Now(), time.AfterFunc(forgetAfter, func() { c.expire(w) })
	c.workloads[w.name] = w
}

func (c *Core) forgetLocked(w *Workload) {
	w.expiry.Stop()
	delete(c.workloads, w.name)
	c.outbox.post(func() { c.tell(func(o Observer) { o.Forgotten(w.name) }) })
	c.MarkUnsaved()
}

// Find returns the named workload if it is known.
func (c *Core) Find(name string) (*Workload, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, ok := c.workloads[name]
	return w, ok
}

// Statuses describes every workload, in order of name.
func (c *Core) Statuses() []Status {
	workloads := c.sorted()
	statuses := make([]Status, len(workloads))
	for i, w := range workloads {
		statuses[i] = w.Status()
	}
	return statuses
}

func (c *Core) sorted() []*Workload {
	c.mu.Lock()
	workloads := slices.Collect(maps.Values(c.workloads))
	c.mu.Unlock()
	slices.SortFunc(workloads, func(a, b *Workload) int { return cmp.Compare(a.name, b.name) })
	return workloads
}

// SetPolicies applies new policies to every workload, which keeps its state.
func (c *Core) SetPolicies(policies Policies) error {
	defer c.review()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policies = policies
	for name, w := range c.workloads {
		if err := w.setPolicy(policies(name, w.profile)); err != nil {
			return fmt.Errorf("workload %s: %w", name, err)
		}
	}
	return nil
}

// SetObserving turns observe mode on or off. While it is on every start goes at once, and
// those that would have been refused are counted as refused all the same.
func (c *Core) SetObserving(on bool) {
	c.observing.Store(on)
	c.review()
}

// review lets go of the callers and workers that the settings no longer hold.
func (c *Core) review() {
	for _, w := range c.sorted() {
		w.reviewLine()
		w.reviewLot()
	}
}

// Observing says that a front must change no traffic.
func (c *Core) Observing() bool { return c.observing.Load() }

func (c *Core) expire(w *Workload) {
	defer c.outbox.serve()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workloads[w.name] != w {
		return
	}
	policy := w.Policy()
	spent := w.breaker.Status().Spent // which also empties the windows of a quiet workload
	budgetInUse := policy.Breaker.Budget > 0 && spent > 0
	if w.quietFor() >= max(forgetAfter, policy.Breaker.Window) && w.idle() && !budgetInUse {
		c.forgetLocked(w)
		return
	}
	w.expiry.Reset(forgetAfter)
}

// evictLocked forgets one idle or abandoned workload early. Map order makes it a random sample.
func (c *Core) evictLocked() bool {
	tries := 0
	for _, w := range c.workloads {
		if time.Since(w.lastAsked) >= time.Second && w.idle() || w.quietFor() >= abandonedAfter && w.empty() {
			c.forgetLocked(w)
			return true
		}
		if tries++; tries == evictionTries {
			break
		}
	}
	return false
}
