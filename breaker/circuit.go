package breaker

import (
	"errors"
	"math"
	"time"

	"github.com/sony/gobreaker/v2"
)

var (
	errStartFailed = errors.New("start failed")
	errNoVerdict   = errors.New("no verdict")
)

// A circuit decides on the starts of one variant, or of a group. The breaker's lock guards it.
type circuit struct {
	breaker *Breaker
	name    string
	// gate refuses during a cool-down, and has the place of the first probe after it.
	gate        *gobreaker.TwoStepCircuitBreaker[struct{}]
	window      window
	oldestTrial int     // whose verdict still goes into the window
	outage      *outage // nil while it is closed
	lastFailure failure
	proven      bool // its latest verdict is a success
	strikes     int  // failures since, as the probe of a group
	usedAt      time.Time
}

// newGate returns a closed gate. Its Timeout is fixed, so each cool-down takes a new one.
func newGate(cooldown time.Duration, guilty func() bool) *gobreaker.TwoStepCircuitBreaker[struct{}] {
	return gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: 1,
		Timeout:     cooldown - 1, // it opens only after its time, and must have when the line is woken
		ReadyToTrip: func(gobreaker.Counts) bool { return guilty() },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNoVerdict) },
	})
}

// state is Closed for a nil circuit.
func (c *circuit) state() State {
	switch {
	case c == nil:
		return Closed
	case c.gate.State() == gobreaker.StateOpen:
		return Open
	case c.outage != nil:
		return Recovering
	default:
		return Closed
	}
}

func (c *circuit) room() int {
	if c == nil {
		return math.MaxInt
	}
	switch c.gate.State() {
	case gobreaker.StateOpen:
		return 0
	case gobreaker.StateHalfOpen:
		counts := c.gate.Counts()
		return 1 - int(counts.Requests-counts.TotalExclusions)
	default:
		return c.outage.places
	}
}

// admit lets the trial go as a probe, if there is room.
func (c *circuit) admit(t *Trial) bool {
	done, err := c.gate.Allow()
	switch o := c.outage; {
	case err != nil:
		return false
	case !o.ramp:
		t.leaveGate = done
	case o.places == 0:
		return false
	default:
		o.places--
	}
	t.holdsPlace = true
	c.enlist(t)
	return true
}

// judge has the gate decide on a failure, and begins the next cool-down if it trips.
func (c *circuit) judge(guilty func() bool) {
	var age time.Duration
	if c.outage != nil {
		age = time.Since(c.outage.began)
	}
	next, jittered := nextCooldown(age, c.breaker.config)
	if c.trip(max(jittered-c.lastFailure.lead, min(jittered, c.breaker.config.Cooldown)), guilty) {
		c.outage.cooldown = next
	}
}

func (c *circuit) trip(cooldown time.Duration, guilty func() bool) bool {
	cooldown = max(cooldown, 2) // to gobreaker a Timeout of 0 is a minute
	c.gate = newGate(cooldown, guilty)
	if done, err := c.gate.Allow(); err == nil {
		done(errStartFailed)
	}
	if c.gate.State() == gobreaker.StateClosed {
		return false
	}
	if c.outage == nil {
		c.beginOutage(c.window.longestRun())
		c.outage.atCreate, c.outage.lastAtCreate = c.window.onlyAtCreate(), c.lastFailure.atCreate
	}
	c.awaitProbes(cooldown, "the cool-down ended")
	return true
}

// overLimit says that a closed circuit has had enough. A group leaves one member's failures to that member.
func (c *circuit) overLimit() bool {
	if config := c.breaker.config; c.window.failures < config.Failures || c.window.failureRatio() < config.FailureRatio {
		return false
	}
	failed := c.window.failedSources()
	return failed[c.name] || len(failed) > 1
}

func (c *circuit) expire() {
	if c.outage == nil { // during an outage, the verdicts that began it stay
		c.window.expire(c.breaker.config.Window)
	}
}

// thrives says that most recent starts have succeeded.
func (c *circuit) thrives() bool {
	w := &c.window
	return len(w.entries) > 0 && (w.failures == 0 || w.failureRatio() < c.breaker.config.FailureRatio)
}

func (c *circuit) healthy() bool { return c.proven || c.thrives() }

func (c *circuit) hasFailed() bool { return !c.lastFailure.at.IsZero() }

func (c *circuit) tripped() bool { return c.outage != nil && c.outage.cooldown > 0 }

// blameless says that the circuit is held only because others fail.
func (c *circuit) blameless() bool { return c.outage != nil && !c.tripped() && !c.hasFailed() }

// forsaken says that the caller has gone on to another variant, as after a correction. The
// circuit still wants a probe, but no longer gives the breaker its state.
func (c *circuit) forsaken() bool {
	return c.outage != nil && c.outage.unwanted && c.breaker.lastSuccess.After(c.lastFailure.at)
}
