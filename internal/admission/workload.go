package admission

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/limiter"
)

// Status is a workload at one moment. Its JSON form is part of the admin API.
type Status struct {
	Name        string        `json:"name"`
	State       breaker.State `json:"state"`
	Admitted    int           `json:"admitted"`
	Refused     int           `json:"refused"`
	Collapsed   int           `json:"collapsed"`
	Starting    int           `json:"starting"`
	Started     int           `json:"started"`
	Failed      int           `json:"failed"`
	LastFailure string        `json:"last_failure"`
	// NextProbe is the end of the cool-down, while the state is open.
	NextProbe time.Time `json:"next_probe,omitzero"`
	// BudgetLeft is what remains of Budget, where there is one.
	Budget     int `json:"budget"`
	BudgetLeft int `json:"budget_left"`
	// Waiting is the number of requests that are being held.
	Waiting int `json:"waiting"`
}

// A Workload is one job's limiter, breaker and ledger of starts.
type Workload struct {
	name    string
	profile Profile
	core    *Core
	limiter *limiter.Limiter
	breaker *breaker.Breaker
	// overruled counts the outcomes of starts that only observe mode let through.
	overruled *breaker.Breaker
	tripped   atomic.Bool // it has left the closed state, and openedBy does not yet say why

	// Guarded by the core's lock.
	lastAsked time.Time
	expiry    *time.Timer

	mu                           sync.Mutex
	policy                       Policy
	occupied                     [slots]int // starts in each slot
	admitted, refused, collapsed int
	waiters                      map[*waiter]bool
	lastNews                     time.Time       // of any start
	named                        map[*Start]bool // starts that a front can find again after a restart
	openedBy, latestFailures     []trace.Link
	share                        share
}

// newWorkload is called with the core's lock held.
func newWorkload(core *Core, name string, profile Profile, saved breaker.Snapshot) (*Workload, error) {
	policy := core.policies(name, profile)
	w := &Workload{core: core, name: name, profile: profile, policy: policy, waiters: map[*waiter]bool{}, named: map[*Start]bool{}}
	var err error
	if w.limiter, err = limiter.New(policy.Limiter); err != nil {
		return nil, err
	}
	if w.breaker, err = breaker.Restore(policy.Breaker, breaker.Hooks{Changed: w.changed, Room: w.limiter.Wake}, saved); err != nil {
		return nil, err
	}
	w.overruled, err = breaker.New(withoutBudget(policy.Breaker), breaker.Hooks{})
	return w, err
}

func withoutBudget(config breaker.Config) breaker.Config {
	config.Budget = 0
	return config
}

// TryAdmit admits as many of n starts as may go now, for a front that cannot hold its
// caller. If they are fewer than n it also says why. The front keeps the rest of the
// demand and asks again, so it decides when to count it with CountRefused. The calls of
// one heartbeat wait for a fleet's store for under 100 ms in all.
func (w *Workload) TryAdmit(n int, variant string) ([]*Start, *Refusal) {
	var starts []*Start
	w.takeNow(n, variant, func() (bool, error) {
		start, err := w.tryStart(variant)
		if start != nil {
			starts = append(starts, start)
		}
		return start != nil, err
	})
	if len(starts) > 0 {
		w.rule(context.Background(), time.Now(), Ruling{Decision: Admitted, Count: len(starts)})
	}
	switch {
	case len(starts) >= n:
		return starts, nil
	case w.core.Observing():
		return append(starts, w.overrule(context.Background(), w.refusal(nil), n-len(starts))...), nil
	default:
		return starts, w.refusal(nil)
	}
}

// Reset closes the breaker and refills the budget.
func (w *Workload) Reset() {
	w.breaker.Reset()
	w.core.MarkUnsaved() // the state may be the same
}

// Pause stops admission until Resume.
func (w *Workload) Pause() { w.breaker.Pause() }

// Resume ends a pause.
func (w *Workload) Resume() { w.breaker.Resume() }

// Name is the workload's name.
func (w *Workload) Name() string { return w.name }

// Policy returns the settings in force.
func (w *Workload) Policy() Policy {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.policy
}

// Status reports the state and the counts.
func (w *Workload) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, overruled := w.breaker.Status(), w.overruled.Status()
	status := Status{
		Name: w.name, State: b.State,
		Admitted: w.admitted, Refused: w.refused, Collapsed: w.collapsed, Waiting: len(w.waiters),
		Starting: w.occupied[startingSlot], Started: b.Started + overruled.Started, Failed: b.Failed + overruled.Failed,
		LastFailure: cmp.Or(b.LastFailure, overruled.LastFailure), Budget: w.policy.Breaker.Budget,
	}
	if b.State == breaker.Open {
		status.NextProbe = time.Now().Add(b.RetryIn).Round(time.Millisecond)
	}
	if b.State != breaker.Exhausted {
		status.BudgetLeft = max(status.Budget-b.Spent, 0)
	}
	return status
}

func (w *Workload) setPolicy(policy Policy) error {
	w.mu.Lock()
	w.policy = policy
	w.mu.Unlock()
	return errors.Join(w.breaker.Reconfigure(policy.Breaker), w.overruled.Reconfigure(withoutBudget(policy.Breaker)),
		w.limiter.Reconfigure(policy.Limiter))
}

// tryStart is the limiter's gate. It returns nil, nil for a start that should wait on.
func (w *Workload) tryStart(variant string) (*Start, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.atMaxLiveLocked() && !w.atMaxStartingLocked() && w.fleetReadyLocked(variant) {
		if trial, ok := w.breaker.Allow(variant); ok {
			w.chargeFleetLocked()
			start := &Start{workload: w, trial: trial, admittedAt: time.Now()}
			start.moveLocked(startingSlot)
			return start, nil
		}
	}
	if !w.policy.Hold && !w.breaker.Admits(variant) {
		return nil, errBreakerShut
	}
	return nil, nil
}

func (w *Workload) atMaxStartingLocked() bool {
	return w.policy.MaxStarting > 0 && w.occupied[startingSlot] >= w.policy.MaxStarting
}

func (w *Workload) atMaxLiveLocked() bool {
	return w.policy.MaxLive > 0 && w.liveLocked() >= w.policy.MaxLive
}

func (w *Workload) liveLocked() int { return w.occupied[startingSlot] + w.occupied[runningSlot] }

func (w *Workload) sinceLastNews() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.lastNews)
}

// idle reports whether a new workload in this one's place would admit no more than it.
func (w *Workload) idle() bool {
	bucketFull := w.limiter.Delay(w.Policy().Limiter.Burst) == 0
	return bucketFull && w.empty() && w.breaker.Status().State == breaker.Closed
}

func (w *Workload) empty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.liveLocked() == 0
}

// quietFor is the time since the last ask or news. It needs the core's lock.
func (w *Workload) quietFor() time.Duration {
	return min(time.Since(w.lastAsked), w.sinceLastNews())
}

// changed runs under the breaker's lock.
func (w *Workload) changed(change breaker.Change) {
	if change.From == breaker.Recovering && change.To == breaker.Closed {
		w.limiter.Drain() // the bucket filled up during the outage
	}
	if change.To != breaker.Closed && change.To != breaker.Recovering {
		time.AfterFunc(time.Microsecond, w.reviewLine) // outside the lock
	}

	if change.From == breaker.Closed && change.To != breaker.Paused {
		w.tripped.Store(true)
	}
	w.core.audience().Changed(w.name, change)
	w.core.MarkUnsaved()

	level := slog.LevelInfo
	if change.To == breaker.Open || change.To == breaker.Exhausted {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{
		slog.String("workload", w.name), slog.String("from", string(change.From)),
		slog.String("to", string(change.To)), slog.String("cause", change.Cause),
	}
	if change.To == breaker.Open {
		attrs = append(attrs, slog.String("cooldown", change.Cooldown.Round(10*time.Millisecond).String()))
	}
	if w.core.Observing() {
		attrs = append(attrs, slog.String("mode", "observe"))
	}
	w.core.log.LogAttrs(context.Background(), level, "state changed", attrs...)
}
