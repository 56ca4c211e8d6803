package breaker

import (
	"container/list"
	"time"

	"github.com/sony/gobreaker/v2"
)

type verdict int

const (
	undecided verdict = iota
	running           // started, unless it crashes early
	stuck             // failed, unless it runs after all
	settled           // counted for good, or ended with no verdict
)

// A Trial is one admitted start. Its methods may be called in any order and any
// number of times; the start is counted once, as started, as failed or not at all.
type Trial struct {
	breaker *Breaker
	variant string

	// The breaker's lock guards the rest.
	round           int
	verdict         verdict
	started, failed bool          // how it is counted
	entry           *list.Element // the verdict in the window
	chargedAt       int           // the breaker's resets when the failure was charged
	vouched         bool          // its success has been filed, if perhaps long ago
	holdsPlace      bool
	proven          bool
	timer           *time.Timer // set while a running worker has something to prove
}

// Waiting says that the worker waits for capacity. A probe gives its place to another.
func (t *Trial) Waiting() {
	t.ifUndecided(func() {
		stop(&t.timer)
		t.freePlaceLocked()
	})
}

// Unseen says that no news of the worker can be had. Nothing is counted, but a probe
// is taken to be running, so that a lack of news cannot keep the breaker shut.
func (t *Trial) Unseen() { t.ifUndecided(t.timeProbeLocked) }

// Starting says that the worker is seen and not yet running. It undoes Unseen.
func (t *Trial) Starting() { t.ifUndecided(func() { stop(&t.timer) }) }

// Running counts the start as started. After Stuck it takes the failure back, which
// ends a cool-down and makes this worker a probe.
func (t *Trial) Running() {
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.verdict != undecided && t.verdict != stuck {
		return
	}
	t.startLocked()
	switch {
	case t.precedesOutageLocked():
		b.afterLocked(&t.timer, b.outage.disputeTime(b.config), t.disputeTripLocked)
	case b.phase == gobreaker.StateClosed && b.window.failures > 0:
		// Until it has outlived them, a replacement for crashed workers must not dilute the ratio.
		t.withdrawLocked()
		b.afterLocked(&t.timer, doubled(b.lastRun, b.config.StableAfter), t.disputeTripLocked)
	default:
		t.fileLocked(nil)
		t.timeProbeLocked()
	}
}

// Stuck counts a worker that has not run as failed, until Running says otherwise.
func (t *Trial) Stuck(cause string) {
	t.ifUndecided(func() { t.failLocked(stuck, cause, 0) })
}

// Failed counts a worker that has not run, and never will, as failed.
func (t *Trial) Failed(cause string) {
	t.ifUndecided(func() { t.failLocked(settled, cause, 0) })
}

// Crashed says that the worker ended badly after running for the given time. Before
// StableAfter that is a failed start; from then on it is the same as Succeeded.
func (t *Trial) Crashed(cause string, ran time.Duration) {
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case ran >= b.config.StableAfter:
		t.succeedLocked()
	case t.verdict == stuck:
		t.verdict = settled
	case t.verdict != settled:
		t.failLocked(settled, cause, ran)
	}
}

// Succeeded says that the worker ended well. From a probe, that closes the breaker.
func (t *Trial) Succeeded() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	t.succeedLocked()
}

// Excuse says that a failure of this start is not the workload's doing and is being
// dealt with. It is still counted and charged to the budget, but opens nothing.
func (t *Trial) Excuse() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	t.freePlaceLocked()
	t.round = -1
}

// Done ends the trial with the verdict that it has, which may be none: the start was
// never sent, or its worker was deleted. A probe gives its place to another.
func (t *Trial) Done() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	t.verdict = settled
	stop(&t.timer)
	t.freePlaceLocked()
	if t.proven && t.isProbeLocked() { // it can no longer end the recovery, so it must not prolong it
		t.proven = false
		t.breaker.probes.proven--
	}
}

func (t *Trial) ifUndecided(f func()) {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	if t.verdict == undecided {
		f()
	}
}

func (t *Trial) startLocked() {
	b := t.breaker
	if t.verdict == stuck {
		t.takeBackLocked()
	}
	t.verdict, t.started, t.failed = running, true, false
	b.started++
	stop(&t.timer)
}

func (t *Trial) takeBackLocked() {
	b := t.breaker
	b.failed--
	if t.chargedAt == b.resets {
		b.spent--
	}
	if b.phase == gobreaker.StateOpen {
		b.endCooldownLocked("a worker that was stuck is running")
	}
	if b.phase == gobreaker.StateHalfOpen {
		t.round, t.holdsPlace, t.proven = b.round, false, false
	}
}

func (t *Trial) succeedLocked() {
	if t.verdict == settled {
		return
	}
	if t.verdict != running {
		t.startLocked()
	}
	t.verdict = settled
	stop(&t.timer)
	if !t.vouched { // the end of an old worker says nothing about new ones
		t.disputeTripLocked()
	}
	if t.isProbeLocked() {
		t.breaker.closeLocked("a probe started well")
	}
}

func (t *Trial) failLocked(v verdict, cause string, ran time.Duration) {
	b := t.breaker
	if t.verdict == running {
		b.started--
	}
	t.verdict, t.started, t.failed, t.chargedAt = v, false, true, b.resets
	stop(&t.timer)
	b.failed++
	b.spent++
	b.lastFailure, b.lastRun = cause, ran

	f := &failure{variant: t.variant, ran: ran}
	t.fileLocked(f)
	if b.phase != gobreaker.StateClosed {
		b.outage.learn(f)
	}
	if t.isProbeLocked() && !t.forgiveProbeLocked() || b.phase == gobreaker.StateClosed && t.entry != nil {
		b.judgeLocked(errStartFailed)
	}
	b.exhausted = b.exhausted || b.overBudgetLocked()
	b.announceLocked(cause)
}

// fileLocked puts the verdict in the window, in place of this trial's earlier one.
func (t *Trial) fileLocked(f *failure) {
	b := t.breaker
	t.withdrawLocked()
	b.expireLocked()
	t.vouched = f == nil
	if t.round >= b.oldestRound {
		t.entry = b.window.add(t.round, f)
	}
}

func (t *Trial) withdrawLocked() {
	t.breaker.window.remove(t.entry)
	t.entry = nil
}

// precedesOutageLocked reports whether the start was under way when the breaker opened.
func (t *Trial) precedesOutageLocked() bool {
	return t.round >= t.breaker.oldestRound && t.round < t.breaker.outage.firstRound
}

func (t *Trial) disputeTripLocked() {
	t.fileLocked(nil)
	if t.precedesOutageLocked() {
		t.breaker.reviewTripLocked()
	}
}
