package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const (
	// A replacement is asked for within replacedWithin of the news of a worker's end, or up to
	// newsLag before it: the manager knows first.
	replacedWithin, newsLag = 10 * time.Second, 2 * time.Second
	// longestPatience is the most that a manager is taken to wait for a worker. An older one that
	// was never ready has been of use all the same.
	longestPatience = 10 * time.Minute
	maxVacancies    = 1000
	// A manager may change its mind twice about workers that are slow to be ready, as in two
	// deployments in a row. The heirs of those heirs are the first to be blamed for their deletion.
	stormGeneration = 2
)

// A turnover tells a storm from a scale-down, where workers end with no error but before they were
// of use. Once proves nothing, as demand may fall and rise. So a worker has failed only if it is
// replaced, and is an heir: itself such a replacement, or a probe. The workload's lock guards it.
type turnover struct {
	vacancies []*vacancy // oldest first
	// unrefuted are the live heirs, each with its kin: a template or a group of them. They stay
	// until a worker of that kin is ready, which shows that they could have been too.
	unrefuted map[*Start]string
}

// A vacancy is a start that is over, and whose verdict waits to see whether it is replaced.
type vacancy struct {
	start *Start
	event Event
	at    time.Time
	// blamed says that a replacement makes it a failure, and cutShort that nothing does: it spent
	// much of its manager's patience parked.
	blamed, cutShort bool
}

// vacateLocked takes the news that ends a start, and reports whether that leaves a vacancy.
func (s *Start) vacateLocked(e Event) bool {
	w, v := s.workload, vacancy{start: s, at: time.Now()}
	switch {
	case e.Phase == Succeeded && s.ranLocked(e) < w.policy.MinRun && w.mindsEndOf(e):
		v.blamed, e.Ran = s.generation > 0, s.ranLocked(e)
		e.Cause = blame.Cause{Reason: "EarlyExit", Suspects: blame.Template | blame.Node,
			Text: fmt.Sprintf("EarlyExit: exited with code 0 after %v, and was replaced", e.Ran.Round(time.Second))}
		if s.placement.Node != "" {
			e.Cause.Text += " (node " + s.placement.Node + ")"
		}
	case e.Phase == GivenUp && !s.wasReady && time.Since(s.admittedAt) < longestPatience:
		_, unrefuted := w.turnover.unrefuted[s]
		v.blamed = unrefuted && s.generation >= stormGeneration
		v.cutShort, e.Ran = s.parkedFor > time.Since(s.admittedAt)/4, s.ranLocked(e)
	default:
		return false
	}
	if trial := s.trial.Snapshot(); trial.Failed || v.cutShort && !trial.Probe || len(w.turnover.vacancies) >= maxVacancies {
		return false
	}
	v.event, s.over = e, true
	s.leaveLocked(false)
	s.trial.Stopped()
	kept := new(v)
	w.turnover.vacancies = append(w.turnover.vacancies, kept)
	s.expectLocked(v.at.Add(replacedWithin), kept.expireLocked)
	return true
}

// askedLocked takes the news that n more workers are wanted. They replace those of their own
// template first, and then those of its group, since some managers make every worker differ.
func (d *Demand) askedLocked(n int) {
	t := &d.workload.turnover
	for ; n > 0 && len(t.vacancies) > 0; n-- {
		kin := d.template
		v := t.find(func(v *vacancy) bool { return !v.cutShort && v.start.demand.template == kin })
		if v == nil {
			kin = breaker.Group(d.template)
			v = t.find(func(v *vacancy) bool { return !v.cutShort && v.start.group() == kin })
		}
		if v == nil {
			return
		}
		d.heirs, d.kin, d.generation = d.heirs+1, kin, v.start.generation+1
		v.closeLocked(true)
	}
}

func (s *Start) group() string { return breaker.Group(s.demand.template) }

func (t *turnover) find(match func(*vacancy) bool) *vacancy {
	if i := slices.IndexFunc(t.vacancies, match); i >= 0 {
		return t.vacancies[i]
	}
	return nil
}

// expireLocked ends the wait. The replacement may yet be a live worker that came before the news.
func (v *vacancy) expireLocked() {
	s, w := v.start, v.start.workload
	if v.cutShort {
		w.favourNewestLocked(s.group())
		v.closeLocked(false)
		return
	}
	cameUp := cmp.Or(s.runningSince, s.placement.PlacedAt, s.admittedAt)
	replaces := func(other *Start) bool {
		asked := other.admittedAt.Add(-other.parkedFor)
		return other.demand.template == s.demand.template && !other.replaces &&
			asked.After(cameUp) && !asked.After(v.at) && v.at.Sub(asked) <= newsLag
	}
	heir := w.findLiveLocked(replaces)
	if heir != nil {
		heir.replaces = true
		heir.inheritLocked(s.demand.template, s.generation+1)
	}
	v.closeLocked(heir != nil)
}

func (w *Workload) findLiveLocked(match func(*Start) bool) *Start {
	for s := range w.named {
		if match(s) {
			return s
		}
	}
	for place := w.lot.line.Front(); place != nil; place = place.Next() {
		if s := place.Value.(*Start); match(s) {
			return s
		}
	}
	return nil
}

func (v *vacancy) closeLocked(replaced bool) {
	s, t := v.start, &v.start.workload.turnover
	t.vacancies = slices.DeleteFunc(t.vacancies, func(other *vacancy) bool { return other == v })
	s.enterLocked(noSlot)
	switch {
	case replaced && v.blamed:
		s.failLocked(v.event.Cause, v.event.Ran)
	case !replaced && v.event.Phase == Succeeded:
		s.trial.Succeeded()
	}
	if !s.underReview {
		s.endLocked(false)
	}
}

// takeProbesPlaceLocked is for a worker that has just been parked. If a probe was cut short, so
// would the next oldest be, for ever. This one has all of its manager's patience before it.
func (s *Start) takeProbesPlaceLocked() {
	w := s.workload
	if v := w.turnover.find(func(v *vacancy) bool { return v.cutShort && v.start.group() == s.group() }); v != nil {
		w.favourNewestLocked(s.group())
		v.closeLocked(false)
	}
}

// fillVacancyLocked makes a new start an heir, if it was asked for as a replacement.
func (s *Start) fillVacancyLocked() {
	if d := s.demand; d.heirs > 0 {
		d.heirs, s.replaces = d.heirs-1, true
		s.inheritLocked(d.kin, d.generation)
	}
}

func (s *Start) inheritLocked(kin string, generation int) {
	if s.generation = max(s.generation, generation); !s.wasReady {
		s.workload.turnover.unrefuted[s] = kin
	}
}

// readyLocked is for a worker that has been of use.
func (s *Start) readyLocked() {
	unrefuted, template := s.workload.turnover.unrefuted, s.demand.template
	if !s.wasReady && len(unrefuted) > 0 {
		maps.DeleteFunc(unrefuted, func(_ *Start, kin string) bool { return kin == template || kin == s.group() })
	}
	s.wasReady = true
}
