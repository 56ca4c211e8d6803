// Package breaker is a circuit breaker for starts whose result comes long after
// they were admitted, and may change: a worker runs and then crashes, or is stuck
// and then runs.
//
// Ask Allow before each start, and tell the Trial what becomes of it. Each variant of
// start has a circuit of its own, which enough failures open. After a cool-down it admits
// one probe, and ten more for each that outlives the failed workers. A failed probe opens
// it again, for a quarter of the outage's age, unless enough others have proved themselves to
// keep the failures below FailureRatio. One that has run for StableAfter closes it.
//
// Other variants go on meanwhile. Variants that agree up to their first colon are a group,
// and so are all. A group's circuit opens when several members fail. It holds those that have
// failed, and new ones too once many have, but never one that is healthy.
package breaker

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

// State says what a breaker admits.
type State string

// The states of a breaker.
const (
	Closed     State = "closed"     // admits all
	Open       State = "open"       // admits nothing of a variant until its cool-down ends
	Recovering State = "recovering" // admits a variant's probes
	Exhausted  State = "exhausted"  // admits nothing until Reset or a larger budget
	Paused     State = "paused"     // admits nothing until Resume
)

// A Change is a move from one state to another.
type Change struct {
	From, To State
	Cause    string
	// Cooldown is the time until the next probe, when To is Open.
	Cooldown time.Duration
}

// Hooks tell a breaker's owner what happens. They run under the breaker's lock,
// so they must not block or call the breaker. Any may be nil.
type Hooks struct {
	Changed func(Change)
	// Room is called when Allow may admit what it last refused.
	Room func()
	// Recovered is called when a recovery ends, if nothing but probes has been admitted meanwhile.
	Recovered func()
}

func call(hook func()) {
	if hook != nil {
		hook()
	}
}

// Status is a breaker at one moment.
type Status struct {
	// State is the worst among the circuits.
	State State
	// AfterResume is the state that a pause covers. It is empty unless State is Paused.
	AfterResume State
	// RetryIn is what is left of the cool-down that ends first.
	RetryIn time.Duration
	// Since is when the outage began, while State is Open or Recovering.
	Since time.Time
	// AtCreate says that the outage's latest news is a failure of the request itself, and
	// OnlyAtCreate that it has had no other kind: see Trial.AtCreate.
	AtCreate, OnlyAtCreate bool
	// Proven says that a probe of the present recovery has outlived the failed workers.
	Proven bool
	// Started and Failed count verdicts as they stand now; a start is in one at most.
	Started, Failed int
	// Spent is the part of Failed that is charged to the budget: all since the last Reset that were not waived.
	Spent       int
	LastFailure string
}

// Breaker is safe for concurrent use, and so are its trials.
type Breaker struct {
	hooks Hooks

	mu       sync.Mutex
	config   Config
	circuits map[string]*circuit // of variants and groups, by name
	held     []*circuit          // those that are not closed
	// Trials are numbered as they are admitted. Those before oldestTrial precede a Reset.
	nextTrial, oldestTrial int
	lastFreeTrial          int // the latest that no circuit held

	paused, exhausted      bool
	announced              State
	started, failed, spent int
	resets                 int
	lastFailure            string
	lastSuccess            time.Time
}

// New returns a closed breaker.
func New(config Config, hooks Hooks) (*Breaker, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	return &Breaker{config: config, hooks: hooks, announced: Closed, circuits: map[string]*circuit{}}, nil
}

// Allow admits one start, or returns false. The variant names what starts that fail alike
// have in common, such as their image. An empty one may be any, and so is held with any.
func (b *Breaker) Allow(variant string) (*Trial, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paused || b.exhausted {
		return nil, false
	}
	c := b.holderLocked(variant) // first, as it may begin a recovery
	t := b.newTrialLocked(variant)
	if c == nil {
		b.lastFreeTrial = t.number
	} else if !c.admit(t) {
		return nil, false
	}
	return t, true
}

// Adopt counts a start that was made without asking. It takes no probe's place.
func (b *Breaker) Adopt(variant string) *Trial {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.newTrialLocked(variant)
}

// Admits reports whether Allow would admit the variant now.
func (b *Breaker) Admits(variant string) bool { return b.Room(variant) > 0 }

// Room is how many starts of the variant Allow would admit now: math.MaxInt if it is not held.
func (b *Breaker) Room(variant string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paused || b.exhausted {
		return 0
	}
	return b.holderLocked(variant).room()
}

// Status reports the state and the counts.
func (b *Breaker) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.circuits {
		c.expire() // or a quiet circuit would keep its last window for ever
	}
	return b.statusLocked(b.worstLocked())
}

// StatusOf is Status as one variant meets it: with its own state, cool-down and last failure.
func (b *Breaker) StatusOf(variant string) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.holderLocked(variant)
	status := b.statusLocked(c)
	if c = cmp.Or(b.circuits[variant], c); c != nil {
		status.LastFailure = cmp.Or(c.lastFailure.cause, status.LastFailure)
	}
	return status
}

// Probe ends the cool-down that holds the variant, on news that its fault is over.
func (b *Breaker) Probe(variant, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c := b.holderLocked(variant); c.state() == Open {
		c.probeNow(cause)
	}
}

// Pause stops all admission until Resume. Verdicts are still counted.
func (b *Breaker) Pause() { b.setPaused(true, "paused by request") }

// Resume ends a pause.
func (b *Breaker) Resume() { b.setPaused(false, "resumed by request") }

// Reset closes every circuit, forgets the windows and refills the budget. A pause stays.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.held) > 0 {
		b.held[0].endOutage()
	}
	clear(b.circuits)
	b.oldestTrial, b.spent, b.exhausted = b.nextTrial, 0, false
	b.resets++
	b.announceLocked("reset by request")
	call(b.hooks.Room)
}

// Reconfigure changes the settings and keeps the state. A cool-down that is under way is fitted to them.
func (b *Breaker) Reconfigure(config Config) error {
	if err := config.validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	budgetChanged := config.Budget != b.config.Budget
	b.config = config
	for _, c := range b.held {
		if left := time.Until(c.outage.probesBegin); c.state() == Open {
			if fitted := c.outage.refit(left, config); fitted != left {
				c.trip(fitted, always)
			}
		}
	}
	if budgetChanged {
		b.exhausted = b.overBudgetLocked()
		b.announceLocked(fmt.Sprintf("the budget is now %d, with %d spent", config.Budget, b.spent))
		call(b.hooks.Room)
	}
	return nil
}

func (b *Breaker) setPaused(paused bool, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = paused
	b.announceLocked(cause)
	if !paused {
		call(b.hooks.Room)
	}
}

// statusLocked takes the state from the given circuit, which is nil if all are closed.
func (b *Breaker) statusLocked(c *circuit) Status {
	status := Status{State: c.state(), Started: b.started, Failed: b.failed, Spent: b.spent, LastFailure: b.lastFailure}
	switch {
	case b.paused && b.exhausted:
		status.State, status.AfterResume = Paused, Exhausted
	case b.paused:
		status.State, status.AfterResume = Paused, status.State
	case b.exhausted:
		status.State = Exhausted
	case status.State != Closed:
		status.RetryIn, status.Since = max(time.Until(c.outage.probesBegin), 0), c.outage.began
		status.AtCreate, status.OnlyAtCreate = c.outage.lastAtCreate, c.outage.atCreate
		status.Proven = c.outage.proven > 0
	}
	return status
}

func (b *Breaker) overBudgetLocked() bool {
	return b.config.Budget > 0 && b.spent >= b.config.Budget
}

// announceLocked calls the hook if the state is not the one that it last heard of.
func (b *Breaker) announceLocked(cause string) {
	status := b.statusLocked(b.worstLocked())
	if status.State != b.announced && b.hooks.Changed != nil {
		b.hooks.Changed(Change{From: b.announced, To: status.State, Cause: cause, Cooldown: status.RetryIn})
	}
	b.announced = status.State
}

// afterLocked runs f under the lock after d, unless the slot is stopped or reused first.
func (b *Breaker) afterLocked(slot **time.Timer, d time.Duration, f func()) {
	stop(slot)
	if d <= 0 {
		f()
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if *slot == timer {
			*slot = nil
			f()
		}
	})
	*slot = timer
}

func stop(slot **time.Timer) {
	if *slot != nil {
		(*slot).Stop()
		*slot = nil
	}
}
