package breaker

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// quietRecovery, plus StableAfter, ends a recovery that no probe has ended either
// way: nobody asked for a worker, or none found room.
const quietRecovery = 10 * time.Minute

// circuitTimeout is the least that gobreaker takes: 0 would mean a minute.
const circuitTimeout = time.Nanosecond

var errStartFailed = errors.New("start failed")

// newCircuit returns a closed circuit. It is only called with b.mu held, so its
// callbacks run under that lock too.
func (b *Breaker) newCircuit() *gobreaker.CircuitBreaker[struct{}] {
	return gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: 1, // one lasting probe closes it
		Timeout:     circuitTimeout,
		ReadyToTrip: func(gobreaker.Counts) bool {
			return b.window.failures >= b.config.Failures && b.window.failureRatio() >= b.config.FailureRatio
		},
		OnStateChange: func(_ string, _, to gobreaker.State) { b.enterLocked(to) },
	})
}

// judgeLocked gives the circuit a verdict when it is known, not when the start is
// admitted: gobreaker drops the result of a call that began in an earlier state.
func (b *Breaker) judgeLocked(verdict error) {
	_, _ = b.circuit.Execute(func() (struct{}, error) { return struct{}{}, verdict })
}

func (b *Breaker) enterLocked(phase gobreaker.State) {
	from := b.phase
	b.phase = phase
	stop(&b.timer)
	switch phase {
	case gobreaker.StateOpen:
		b.round++
		if from == gobreaker.StateClosed {
			b.outage.firstRound = b.round
			b.window.eachFailure(b.outage.learn)
		}
		b.coolDownLocked(b.outage.nextCooldown(b.config))
	case gobreaker.StateHalfOpen:
		b.probes = probes{places: 1}
		b.afterLocked(&b.timer, quietRecovery+min(b.config.StableAfter, 1<<62), func() {
			b.closeLocked("the recovery has been quiet")
		})
	case gobreaker.StateClosed:
		b.outage = outage{}
	}
}

func (b *Breaker) coolDownLocked(d time.Duration) {
	d = max(d, circuitTimeout+1)
	b.openUntil = time.Now().Add(d)
	b.afterLocked(&b.timer, d, func() { b.endCooldownLocked("the cool-down ended") })
}

func (b *Breaker) endCooldownLocked(cause string) {
	b.circuit.State() // looking is what moves it to half-open
	b.announceLocked(cause)
}

// closeLocked ends a recovery. Only its last probes stay in the window.
func (b *Breaker) closeLocked(cause string) {
	b.forgetLocked()
	b.judgeLocked(nil)
	b.announceLocked(cause)
}

// forceCloseLocked closes the breaker from any state. gobreaker has no way to, but a new circuit.
func (b *Breaker) forceCloseLocked(cause string) {
	b.circuit = b.newCircuit()
	b.enterLocked(gobreaker.StateClosed)
	b.announceLocked(cause)
}

// forgetLocked keeps the trials of earlier rounds out of the window, now and later.
func (b *Breaker) forgetLocked() {
	b.oldestRound = b.round
	b.window.dropBefore(b.round)
}

// reviewTripLocked undoes a trip that the starts then under way have disproved. A node
// rejects a worker in milliseconds and the others take many seconds to run, so at first
// one bad node looks like an outage.
func (b *Breaker) reviewTripLocked() {
	if b.window.failureRatio() < b.config.FailureRatio {
		b.forceCloseLocked("most of the starts that were under way are running")
	}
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
