package breaker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"
)

// A Snapshot is what a breaker needs to go on in another process. Its JSON form is stable.
// The window is left out, so a closed breaker counts its failures afresh.
type Snapshot struct {
	// State is Closed, Open or Recovering: that which lies under a pause or a spent budget.
	State     State `json:"state"`
	Paused    bool  `json:"paused,omitzero"`
	Exhausted bool  `json:"exhausted,omitzero"`
	// Budget is the one that was in force.
	Budget int `json:"budget,omitzero"`

	OpenUntil      time.Time     `json:"open_until,omitzero"`
	Cooldown       time.Duration `json:"cooldown_ns,omitzero"`
	LongestRun     time.Duration `json:"longest_run_ns,omitzero"`
	FailedVariants []string      `json:"failed_variants,omitzero"`

	Started     int    `json:"started"`
	Failed      int    `json:"failed"`
	Spent       int    `json:"spent"`
	LastFailure string `json:"last_failure,omitzero"`
}

// A TrialSnapshot is the same for a trial. Take it together with its breaker's, with no
// report in between.
type TrialSnapshot struct {
	Variant string `json:"variant,omitzero"`
	// Started and Failed say how the start is counted now, and Final that this cannot change.
	Started bool `json:"started,omitzero"`
	Failed  bool `json:"failed,omitzero"`
	Final   bool `json:"final,omitzero"`
	// Charged says that a failure is part of Spent.
	Charged bool `json:"charged,omitzero"`
	Probe   bool `json:"probe,omitzero"`
}

var circuitStates = map[gobreaker.State]State{
	gobreaker.StateClosed: Closed, gobreaker.StateOpen: Open, gobreaker.StateHalfOpen: Recovering,
}

// Snapshot describes the breaker for Restore. Variants must be valid UTF-8 to survive JSON.
func (b *Breaker) Snapshot() Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Snapshot{
		State: circuitStates[b.phase], Paused: b.paused, Exhausted: b.exhausted, Budget: b.config.Budget,
		Cooldown: b.outage.cooldown, LongestRun: b.outage.longestRun, FailedVariants: slices.Sorted(maps.Keys(b.outage.failedVariants)),
		Started: b.started, Failed: b.failed, Spent: b.spent, LastFailure: b.lastFailure,
	}
	if s.State == Open {
		s.OpenUntil = b.openUntil
	}
	return s
}

// Restore returns a breaker that goes on from a snapshot, under settings that may have changed.
func Restore(config Config, hooks Hooks, s Snapshot) (*Breaker, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if s.State != Closed && s.State != Open && s.State != Recovering {
		return nil, fmt.Errorf("breaker: a snapshot cannot have the state %q", s.State)
	}
	if min(s.Started, s.Failed, s.Spent) < 0 {
		return nil, errors.New("breaker: a snapshot cannot have a negative count")
	}
	b, _ := New(config, Hooks{}) // the hooks hear of none of this
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started, b.failed, b.spent, b.lastFailure = s.Started, s.Failed, s.Spent, s.LastFailure
	b.paused, b.exhausted = s.Paused, s.Exhausted
	if s.Budget != config.Budget {
		b.exhausted = b.overBudgetLocked()
	}
	if s.State != Closed {
		b.config.Failures, b.config.FailureRatio = 0, 0
		b.judgeLocked(errStartFailed) // gobreaker's state has no setter, so trip it again
		b.config = config
		b.forgetLocked()
		b.outage.cooldown = s.Cooldown
		for _, variant := range s.FailedVariants {
			b.outage.learn(&failure{variant: variant, ran: s.LongestRun})
		}
		// The clock may have been set back meanwhile.
		if left := min(time.Until(s.OpenUntil), config.MaxCooldown); left > 0 {
			b.coolDownLocked(left)
		} else {
			time.Sleep(circuitTimeout + 1)
			b.endCooldownLocked("")
		}
	}
	b.hooks, b.announced = hooks.orNothing(), b.stateLocked()
	return b, nil
}

// Snapshot describes the trial for RestoreTrial.
func (t *Trial) Snapshot() TrialSnapshot {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	return TrialSnapshot{
		Variant: t.variant, Started: t.started, Failed: t.failed, Final: t.verdict == settled,
		Charged: t.failed && t.chargedAt == t.breaker.resets, Probe: t.isProbeLocked(),
	}
}

// RestoreTrial returns a trial that the breaker's snapshot has counted already, if at all.
func (b *Breaker) RestoreTrial(s TrialSnapshot) *Trial {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &Trial{breaker: b, variant: s.Variant, started: s.Started, failed: s.Failed, chargedAt: -1}
	switch {
	case s.Final:
		t.verdict = settled
	case s.Started:
		t.verdict, t.vouched = running, true
	case s.Failed:
		t.verdict = stuck
	}
	if s.Charged {
		t.chargedAt = b.resets
	}
	if s.Probe && !s.Final && b.phase == gobreaker.StateHalfOpen {
		t.round = b.round
		if t.verdict == running {
			t.timeProbeLocked()
		} else if b.probes.places > 0 {
			b.probes.places--
			t.holdsPlace = true
		}
	}
	return t
}
