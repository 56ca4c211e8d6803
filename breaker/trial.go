package breaker

import (
	"time"
)

// A Verdict is how a start is counted. One start can have several in turn: it is started and
// then fails early, or it fails and is then taken back.
type Verdict string

// The verdicts.
const (
	Started   Verdict = "started"
	Failed    Verdict = "failed"
	TakenBack Verdict = "taken-back" // it had failed, and has started after all
	NoVerdict Verdict = "none"       // it ended with neither
)

// ignored numbers a trial whose verdict moves no circuit.
const ignored = -1

type filing struct {
	circuit *circuit
	serial  int
}

// A Trial is one admitted start. Its methods may be called in any order and any
// number of times; the start is counted once, as started, as failed or not at all.
type Trial struct {
	breaker    *Breaker
	variant    string
	admittedAt time.Time

	// The breaker's lock guards the rest.
	number          int
	started, failed bool // how it is counted
	final           bool // that can no longer change
	atCreate        bool
	waived          bool
	took            time.Duration // to start
	lead            time.Duration
	retryAt         time.Time
	notify          func(Verdict)
	chargedAt       int         // the breaker's resets when the failure was charged
	vouched         bool        // its success has been filed, if perhaps long ago
	filed           []filing    // its verdict, in its own window and those of its groups
	timer           *time.Timer // set while a running worker has something to prove

	probeOf            *circuit
	holdsPlace, proven bool
	leaveGate          func(error) // gives up the place, if that is the gate's
}

func (b *Breaker) newTrialLocked(variant string) *Trial {
	return &Trial{breaker: b, variant: variant, admittedAt: time.Now(), number: b.numberLocked()}
}

func (b *Breaker) numberLocked() int {
	b.nextTrial++
	return b.nextTrial - 1
}

// Notify has f told of each later verdict, before any change of state that follows from it.
// f runs within the method that brought the verdict, under the same rules as Hooks.
func (t *Trial) Notify(f func(Verdict)) {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	t.notify = f
}

// AtCreate says that the failure which is reported next is that of the request for the worker.
// An outage of such failures alone ends as soon as a probe is Created.
func (t *Trial) AtCreate() { t.ifUndecided(func() { t.atCreate = true }) }

// Created says that the request for the worker was accepted.
func (t *Trial) Created() {
	t.ifUndecided(func() {
		if t.atCreate = false; !t.isProbeLocked() {
			return
		}
		if t.probeOf.outage.lastAtCreate = false; t.probeOf.outage.atCreate {
			t.probeOf.recover("a create was accepted")
			t.acceptedByGroupsLocked()
		}
	})
}

// acceptedByGroupsLocked ends the same outage in the groups that its failures have opened too.
func (t *Trial) acceptedByGroupsLocked() {
	for _, name := range lineage(t.variant) {
		if c := t.breaker.circuits[name]; c != nil && c.outage != nil && c.outage.atCreate {
			c.outage.firstProbe = t.number
			c.recover("a create was accepted")
		}
	}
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
// ends its variant's cool-down and makes this worker a probe.
func (t *Trial) Running() {
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.final || t.started {
		return
	}
	t.startLocked()
	if t.isProbeLocked() && !t.probeOf.blameless() {
		t.vouchLocked()
		t.timeProbeLocked()
	} else {
		b.afterLocked(&t.timer, t.doubtLocked(), t.vouchLocked)
	}
}

// Stopped says that the worker no longer runs, and that its verdict will follow. It proves nothing
// more by lasting, and a probe keeps its place meanwhile.
func (t *Trial) Stopped() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	stop(&t.timer)
}

// Stuck counts a worker that has not run as failed, until Running says otherwise.
func (t *Trial) Stuck(cause string) { t.ifUndecided(func() { t.failLocked(cause, 0) }) }

// RetriesAt says when the worker, if it is Stuck, will be tried again by its node. A cool-down
// that its failure begins lasts until then, unless the worker runs or is Done first.
func (t *Trial) RetriesAt(at time.Time) { t.ifUndecided(func() { t.retryAt = at }) }

// Failed counts a worker that has not run, and never will, as failed.
func (t *Trial) Failed(cause string) {
	t.ifUndecided(func() {
		t.final = true
		t.failLocked(cause, 0)
	})
}

// Crashed says that the worker ended badly after running for the given time. Before
// StableAfter that is a failed start; from then on it is the same as Succeeded.
func (t *Trial) Crashed(cause string, ran time.Duration) {
	if t.Early(ran) {
		t.Aborted(cause, ran)
	} else {
		t.Succeeded()
	}
}

// Early reports whether a crash after the given time is a failed start.
func (t *Trial) Early(ran time.Duration) bool {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	return ran < t.breaker.config.StableAfter
}

// Aborted counts the start as failed however long it took, even if it was taken to be running.
func (t *Trial) Aborted(cause string, took time.Duration) {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	decided := t.final || t.failed
	if t.final = true; !decided {
		t.failLocked(cause, took)
	}
}

// Succeeded says that the worker ended well. From a probe, that closes its circuit.
func (t *Trial) Succeeded() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	if t.final {
		return
	}
	if !t.started {
		t.startLocked()
	}
	t.final = true
	stop(&t.timer)
	if !t.vouched { // the end of an old worker says nothing about new ones
		t.vouchLocked()
	}
	if t.isProbeLocked() {
		t.probeOf.recover("a probe started well")
		t.breaker.succeededLocked()
	}
}

// Excuse says that a failure of this start is not the workload's doing and is being
// dealt with. It is still counted and charged to the budget, but opens nothing. If it was
// reported already, a circuit that is left without enough failures closes.
func (t *Trial) Excuse() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	t.dismissProbeLocked()
	t.number = ignored
	if !t.failed {
		return
	}
	filed := t.filed
	t.withdrawLocked()
	for _, f := range filed {
		c := f.circuit
		if c.window.failures == 0 {
			c.lastFailure, c.strikes = failure{}, 0
		}
		if c.outage != nil && !c.overLimit() {
			c.close("the failures were not the workload's doing")
		}
	}
}

// Done ends the trial with the verdict that it has, which may be none: the start was
// never sent, or its worker was deleted. A probe gives its place to another.
func (t *Trial) Done() {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	if !t.final && !t.started && !t.failed {
		t.announceLocked(NoVerdict)
	}
	t.final = true
	stop(&t.timer)
	t.dismissProbeLocked()
	for _, f := range t.filed {
		f.circuit.forgoRetry(t)
	}
}

func (t *Trial) ifUndecided(f func()) {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	if !t.final && !t.started && !t.failed {
		f()
	}
}

func (t *Trial) announceLocked(v Verdict) {
	if t.notify != nil {
		t.notify(v)
	}
}

// doubtLocked is how long a worker must run to count. Until it has outlived them, a
// replacement for crashed workers must not dilute their ratio.
func (t *Trial) doubtLocked() time.Duration {
	b := t.breaker
	for _, name := range lineage(t.variant) {
		switch c := b.circuitLocked(name); {
		case c.outage != nil:
			return c.outage.disputeTime(b.config)
		case c.window.failures > 0:
			return doubled(c.lastFailure.ran, b.config.StableAfter)
		case c.thrives():
			return 0
		}
	}
	return 0
}

func (t *Trial) startLocked() {
	b, wasStuck := t.breaker, t.failed
	t.started, t.failed, t.atCreate = true, false, false
	b.started++
	t.took = time.Since(t.admittedAt)
	stop(&t.timer)
	if !wasStuck {
		t.announceLocked(Started)
		return
	}
	t.announceLocked(TakenBack)
	b.failed--
	if t.chargedAt == b.resets {
		b.spent--
	}
	t.withdrawLocked()
	if c := b.holderLocked(t.variant); c != nil {
		if c.state() == Open {
			c.probeNow("a worker that was stuck is running")
		}
		t.dismissProbeLocked()
		t.number = b.numberLocked()
		c.enlist(t)
	}
}

func (t *Trial) failLocked(cause string, ran time.Duration) {
	b := t.breaker
	if t.started {
		b.started--
	}
	t.started, t.failed = false, true
	stop(&t.timer)
	b.failed++
	b.lastFailure = cause
	t.announceLocked(Failed)

	t.fileLocked(failure{cause: cause, ran: ran, lead: t.lead, at: time.Now(), atCreate: t.atCreate})
	for _, f := range t.filed {
		if c := f.circuit; c.outage == nil && (len(b.held) < maxHeld || c.name == "") {
			if c.judge(c.overLimit); c.outage != nil && !t.final {
				c.awaitRetry(t)
			}
		} else if c.outage != nil && !c.outage.holdsAll {
			c.outage.holdsAll = len(c.window.failedSources()) >= maxFailedMembers
		}
	}
	if t.isProbeLocked() {
		t.failProbeLocked()
	}
	t.chargeLocked()
	b.announceLocked(cause)
}

// vouchLocked files the success, and undoes a trip that the starts then under way have
// disproved. A node rejects a worker in milliseconds and the others take many seconds to
// run, so at first one bad node looks like an outage.
func (t *Trial) vouchLocked() {
	t.fileLocked(failure{})
	for _, f := range t.filed {
		c := f.circuit
		if c.outage == nil || c.window.failureRatio() >= t.breaker.config.FailureRatio {
			continue
		}
		if t.number < c.outage.firstTrial || c.name != t.variant && c != t.probeOf { // under way, or a member that was free
			c.close("most of the starts that were under way are running")
		}
	}
	t.breaker.succeededLocked()
}

// fileLocked puts the verdict in the windows, in place of this trial's earlier one. A group hears
// only of members that are in doubt: a steady or a tripped one would drown out the rest.
func (t *Trial) fileLocked(f failure) {
	t.withdrawLocked()
	t.vouched = !t.failed
	source := t.variant
	for _, name := range lineage(t.variant) {
		c := t.breaker.circuitLocked(name)
		if t.failed && c.outage != nil {
			c.outage.longestRun, c.outage.atCreate = max(c.outage.longestRun, f.ran), c.outage.atCreate && t.atCreate
			c.outage.lastAtCreate = t.atCreate
		}
		if t.number < c.oldestTrial {
			return
		}
		steady := len(c.window.entries) > c.window.failures
		t.filed = append(t.filed, filing{c, c.window.add(entry{at: time.Now(), trial: t.number, source: source, failed: t.failed, atCreate: t.atCreate, ran: f.ran})})
		if c.proven = !t.failed; t.failed {
			c.lastFailure, steady = f, c.thrives()
		} else {
			c.strikes = 0
		}
		if source = name; steady || c.tripped() {
			return
		}
	}
}

func (t *Trial) withdrawLocked() {
	for _, f := range t.filed {
		f.circuit.window.remove(f.serial)
	}
	t.filed = nil
}
