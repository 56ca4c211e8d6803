// Package breaker is a circuit breaker for starts whose result comes long after
// they were admitted, and may change: a worker runs and then crashes, or is stuck
// and then runs.
//
// Ask Allow before each start, and tell the Trial what becomes of it. Enough
// failures open the breaker. After a cool-down it admits one probe, and two more
// for each that outlives the failed workers. A failed probe opens it again for
// twice as long, unless enough others have proved themselves to keep the failures
// below FailureRatio. One that has run for StableAfter closes it.
package breaker

import (
	"fmt"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"
)

// State says what a breaker admits.
type State string

// The states of a breaker.
const (
	Closed     State = "closed"     // admits all
	Open       State = "open"       // admits nothing until the cool-down ends
	Recovering State = "recovering" // admits probes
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
// so they must not block or call the breaker. Either may be nil.
type Hooks struct {
	Changed func(Change)
	// Room is called when Allow may admit what it last refused.
	Room func()
}

func (h Hooks) orNothing() Hooks {
	if h.Changed == nil {
		h.Changed = func(Change) {}
	}
	if h.Room == nil {
		h.Room = func() {}
	}
	return h
}

// Status is a breaker at one moment.
type Status struct {
	State State
	// RetryIn is what is left of the cool-down.
	RetryIn time.Duration
	// Started and Failed count verdicts as they stand now; a start is in one at most.
	Started, Failed int
	// Spent is the part of Failed that is charged to the budget: all since the last Reset.
	Spent       int
	LastFailure string
}

// Breaker is safe for concurrent use, and so are its trials.
type Breaker struct {
	hooks Hooks

	mu     sync.Mutex
	config Config
	// circuit makes the moves between closed, open and half-open. Its timeout cannot
	// grow, so it is all but zero and the circuit is left alone until ours has ended.
	circuit     *gobreaker.CircuitBreaker[struct{}]
	phase       gobreaker.State // the circuit's, readable without moving it
	timer       *time.Timer     // ends the cool-down or a quiet recovery
	openUntil   time.Time
	window      window
	outage      outage
	round       int // counts trips and resets
	oldestRound int // whose verdicts still go into the window
	probes      probes

	paused, exhausted      bool
	announced              State
	started, failed, spent int
	resets                 int
	lastFailure            string
	lastRun                time.Duration // of that failure's worker
}

// New returns a closed breaker.
func New(config Config, hooks Hooks) (*Breaker, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	b := &Breaker{config: config, hooks: hooks.orNothing(), announced: Closed}
	b.circuit = b.newCircuit()
	return b, nil
}

// Allow admits one start, or returns false. The variant names what is started, such
// as its image, and may be empty. A variant that has not failed ends a cool-down.
func (b *Breaker) Allow(variant string) (*Trial, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stateLocked() == Open && b.outage.isNews(variant) {
		b.endCooldownLocked("a start unlike those that failed was asked for")
	}
	if !b.admitsLocked() {
		return nil, false
	}
	t := &Trial{breaker: b, variant: variant, round: b.round}
	if b.phase == gobreaker.StateHalfOpen {
		b.probes.places--
		t.holdsPlace = true
	}
	return t, true
}

// Admits reports whether Allow would admit the variant now.
func (b *Breaker) Admits(variant string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.admitsLocked() || b.stateLocked() == Open && b.outage.isNews(variant)
}

// Status reports the state and the counts.
func (b *Breaker) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expireLocked() // or a quiet breaker would keep its last window for ever
	return Status{
		State: b.stateLocked(), RetryIn: b.retryInLocked(),
		Started: b.started, Failed: b.failed, Spent: b.spent, LastFailure: b.lastFailure,
	}
}

// Pause stops all admission until Resume. Verdicts are still counted.
func (b *Breaker) Pause() { b.setPaused(true, "paused by request") }

// Resume ends a pause.
func (b *Breaker) Resume() { b.setPaused(false, "resumed by request") }

// Reset closes the breaker, forgets its window and refills its budget. A pause stays.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.round++
	b.resets++
	b.spent, b.exhausted = 0, false
	b.forgetLocked()
	b.forceCloseLocked("reset by request")
}

// Reconfigure changes the settings and keeps the state. A cool-down runs its course.
func (b *Breaker) Reconfigure(config Config) error {
	if err := config.validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	budgetChanged := config.Budget != b.config.Budget
	b.config = config
	if budgetChanged {
		b.exhausted = b.overBudgetLocked()
		b.announceLocked(fmt.Sprintf("the budget is now %d, with %d spent", config.Budget, b.spent))
	}
	return nil
}

func (b *Breaker) setPaused(paused bool, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = paused
	b.announceLocked(cause)
}

func (b *Breaker) stateLocked() State {
	switch {
	case b.paused:
		return Paused
	case b.exhausted:
		return Exhausted
	case b.phase == gobreaker.StateOpen:
		return Open
	case b.phase == gobreaker.StateHalfOpen:
		return Recovering
	default:
		return Closed
	}
}

func (b *Breaker) admitsLocked() bool {
	state := b.stateLocked()
	return state == Closed || state == Recovering && b.probes.places > 0
}

func (b *Breaker) retryInLocked() time.Duration {
	if b.stateLocked() != Open {
		return 0
	}
	return max(time.Until(b.openUntil), 0)
}

func (b *Breaker) expireLocked() {
	if b.phase == gobreaker.StateClosed { // during an outage, the verdicts that began it stay
		b.window.expire(b.config.Window)
	}
}

func (b *Breaker) overBudgetLocked() bool {
	return b.config.Budget > 0 && b.spent >= b.config.Budget
}

// announceLocked calls the hooks if the state is not the one that they last heard of.
func (b *Breaker) announceLocked(cause string) {
	state := b.stateLocked()
	if state == b.announced {
		return
	}
	b.hooks.Changed(Change{From: b.announced, To: state, Cause: cause, Cooldown: b.retryInLocked()})
	b.announced = state
	if b.admitsLocked() {
		b.hooks.Room()
	}
}
