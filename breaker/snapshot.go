package breaker

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
)

// A Snapshot is what a breaker needs to go on in another process. Its JSON form is stable.
// The windows are left out, so a closed circuit counts its failures afresh.
type Snapshot struct {
	// State is Closed, Open or Recovering: that which lies under a pause or a spent budget.
	State     State `json:"state"`
	Paused    bool  `json:"paused,omitzero"`
	Exhausted bool  `json:"exhausted,omitzero"`
	// Budget is the one that was in force.
	Budget int `json:"budget,omitzero"`

	// These four, with State, are those of the worst circuit. They hold for each of
	// FailedVariants, unless Circuits says how those differ.
	OpenUntil      time.Time         `json:"open_until,omitzero"`
	Since          time.Time         `json:"since,omitzero"`
	Cooldown       time.Duration     `json:"cooldown_ns,omitzero"`
	LongestRun     time.Duration     `json:"longest_run_ns,omitzero"`
	FailedVariants []string          `json:"failed_variants,omitzero"`
	Circuits       []CircuitSnapshot `json:"circuits,omitzero"`
	// Healthy are the variants that those circuits must not hold.
	Healthy []string `json:"healthy,omitzero"`

	Started     int    `json:"started"`
	Failed      int    `json:"failed"`
	Spent       int    `json:"spent"`
	LastFailure string `json:"last_failure,omitzero"`
}

// A CircuitSnapshot is a circuit that is not closed: a variant's or a group's.
type CircuitSnapshot struct {
	Variant string `json:"variant,omitzero"`
	// OpenUntil is zero once the cool-down has ended.
	OpenUntil  time.Time     `json:"open_until,omitzero"`
	Since      time.Time     `json:"since,omitzero"`
	AtCreate   bool          `json:"at_create,omitzero"`
	Cooldown   time.Duration `json:"cooldown_ns,omitzero"`
	LongestRun time.Duration `json:"longest_run_ns,omitzero"`
	// Holds are the members that a group holds, unless it holds all.
	Holds []string `json:"holds,omitzero"`
	// Forsaken says that other variants have taken its place.
	Forsaken bool `json:"forsaken,omitzero"`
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
	// Waived says that a failure has wasted no start so far, and may yet be charged.
	Waived bool `json:"waived,omitzero"`
	Probe  bool `json:"probe,omitzero"`
}

// CountFailure adds the failure of a trial that the breaker had not been told of.
func (s *Snapshot) CountFailure(of TrialSnapshot) {
	if of.Started {
		s.Started--
	}
	s.Failed, s.Spent = s.Failed+1, s.Spent+1
	s.Exhausted = s.Exhausted || s.Budget > 0 && s.Spent >= s.Budget
}

// Snapshot describes the breaker for Restore. Variants must be valid UTF-8 to survive JSON.
func (b *Breaker) Snapshot() Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	worst := b.worstLocked()
	s := Snapshot{
		State: worst.state(), Paused: b.paused, Exhausted: b.exhausted, Budget: b.config.Budget,
		Started: b.started, Failed: b.failed, Spent: b.spent, LastFailure: b.lastFailure,
	}
	if worst != nil {
		saved := worst.snapshot()
		s.Since, s.OpenUntil, s.Cooldown, s.LongestRun = saved.Since, saved.OpenUntil, saved.Cooldown, saved.LongestRun
	}
	var circuits []CircuitSnapshot
	for _, variant := range slices.Sorted(maps.Keys(b.circuits)) {
		if c := b.circuits[variant]; c.outage != nil {
			s.FailedVariants, circuits = append(s.FailedVariants, variant), append(circuits, c.snapshot())
		} else if len(b.held) > 0 && c.healthy() {
			s.Healthy = append(s.Healthy, variant)
		}
	}
	if !reflect.DeepEqual(circuits, s.circuits()) {
		s.Circuits = circuits
	}
	return s
}

func (c *circuit) snapshot() CircuitSnapshot {
	o := c.outage
	s := CircuitSnapshot{Variant: c.name, Since: o.began, AtCreate: o.atCreate, Cooldown: o.cooldown, LongestRun: o.longestRun, Forsaken: c.forsaken()}
	if c.state() == Open {
		s.OpenUntil = o.probesBegin
	}
	for name, member := range c.breaker.circuits {
		if !o.holdsAll && member.hasFailed() && slices.Index(lineage(name), c.name) > 0 {
			s.Holds = append(s.Holds, name)
		}
	}
	slices.Sort(s.Holds)
	return s
}

func (s Snapshot) circuits() []CircuitSnapshot {
	if len(s.Circuits) > 0 || s.State == Closed {
		return s.Circuits
	}
	var circuits []CircuitSnapshot
	if len(s.FailedVariants) == 0 {
		s.FailedVariants = []string{""}
	}
	for _, variant := range s.FailedVariants {
		circuits = append(circuits, CircuitSnapshot{Variant: variant, Since: s.Since, OpenUntil: s.OpenUntil, Cooldown: s.Cooldown, LongestRun: s.LongestRun})
	}
	return circuits
}

// Restore returns a breaker that goes on from a snapshot, under settings that may have changed.
func Restore(config Config, hooks Hooks, s Snapshot) (*Breaker, error) {
	b, err := New(config, Hooks{}) // the hooks hear of none of this
	switch {
	case err != nil:
		return nil, err
	case s.State != Closed && s.State != Open && s.State != Recovering:
		return nil, fmt.Errorf("breaker: a snapshot cannot have the state %q", s.State)
	case min(s.Started, s.Failed, s.Spent) < 0:
		return nil, errors.New("breaker: a snapshot cannot have a negative count")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started, b.failed, b.spent, b.lastFailure = s.Started, s.Failed, s.Spent, s.LastFailure
	b.paused, b.exhausted = s.Paused, s.Exhausted
	if s.Budget != config.Budget {
		b.exhausted = b.overBudgetLocked()
	}
	b.nextTrial = 1 // restored trials that are no probes are number 0
	for _, saved := range s.circuits() {
		b.restoreCircuitLocked(saved)
	}
	for _, variant := range s.Healthy {
		b.circuitLocked(variant).proven, b.lastSuccess = true, time.Now()
	}
	b.announceLocked("")
	b.hooks = hooks
	return b, nil
}

func (b *Breaker) restoreCircuitLocked(saved CircuitSnapshot) {
	c := b.circuitLocked(saved.Variant)
	c.beginOutage(saved.LongestRun)
	c.oldestTrial, c.outage.cooldown = b.nextTrial, saved.Cooldown
	c.outage.holdsAll, c.outage.atCreate, c.outage.lastAtCreate = len(saved.Holds) == 0, saved.AtCreate, saved.AtCreate
	if c.outage.began = saved.Since; saved.Since.IsZero() {
		c.outage.began = time.Now().Add(-4 * saved.Cooldown) // the age that earns such a cool-down
	}
	for _, member := range saved.Holds {
		b.circuitLocked(member).lastFailure.at = time.Unix(0, 0) // at some time
	}
	// The clock may have been set back meanwhile.
	if left := min(c.outage.refit(time.Until(saved.OpenUntil), b.config), b.config.MaxCooldown); left > 0 && !saved.OpenUntil.IsZero() {
		c.trip(left, always)
		return
	}
	c.probeNow("")
	if c.outage.unwanted = saved.Forsaken; saved.Forsaken {
		b.lastSuccess = time.Now()
	}
}

// Snapshot describes the trial for RestoreTrial.
func (t *Trial) Snapshot() TrialSnapshot {
	t.breaker.mu.Lock()
	defer t.breaker.mu.Unlock()
	return TrialSnapshot{
		Variant: t.variant, Started: t.started, Failed: t.failed, Final: t.final,
		Charged: t.failed && t.chargedAt == t.breaker.resets, Waived: t.failed && t.waived, Probe: t.isProbeLocked(),
	}
}

// RestoreTrial returns a trial that the breaker's snapshot has counted already, if at all.
func (b *Breaker) RestoreTrial(s TrialSnapshot) *Trial {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &Trial{breaker: b, variant: s.Variant, admittedAt: time.Now(), started: s.Started, failed: s.Failed, final: s.Final, vouched: s.Started, chargedAt: uncharged}
	if t.waived = s.Waived; s.Charged {
		t.chargedAt = b.resets
	}
	if !s.Probe || s.Final {
		return t
	}
	if c := b.holderLocked(s.Variant); c.state() == Recovering {
		t.number = b.numberLocked()
		if s.Started || s.Failed || !c.admit(t) {
			c.enlist(t)
		}
		if s.Started {
			t.timeProbeLocked()
		}
	}
	return t
}
