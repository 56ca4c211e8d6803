package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const (
	// falterGrace outlasts a kubelet's first retry, which comes after 10 s.
	falterGrace   = 15 * time.Second
	maxCauseRunes = 500
)

// A slot is how a start counts toward the caps.
type slot int

const (
	noSlot slot = iota
	parkedSlot
	startingSlot
	runningSlot
	slots
)

// A Start is one admitted or parked worker. It keeps the worker's slot and deadline, and passes the
// news on to blame and to the trial, which has the verdict. Report on it until it is over.
type Start struct {
	workload  *Workload
	demand    *Demand
	overruled Decision // the refusal that observe mode set aside, if any

	// The workload's lock guards the rest.
	trial             *breaker.Trial // nil while it is parked
	parking           parking
	admittedAt        time.Time
	worker            Worker
	awaitNote         func()
	placement         blame.Worker
	traced            *tracing
	cause             *blame.Cause // of the failure that the trial is being told of
	slot              slot
	accused           bool // its node may yet take the blame for its failure
	lost              bool // it is among the workload's Losses
	generation        int  // of heirs: see turnover
	replaces          bool
	wasReady          bool
	surplus           bool // the roll has no room for it
	underReview, over bool
	parkedFor         time.Duration
	deadline          *time.Timer
	retime            func()    // sets that anew, if it follows from the policy
	queuedAt          time.Time // zero unless it waits for capacity
	falteringSince    time.Time // zero unless its node is trying again
	runningSince      time.Time // zero until it has run
}

// tracing says where a start's outcomes go in a trace.
type tracing struct {
	parent     trace.SpanContext
	attributes []attribute.KeyValue
}

// Most starts have no trace and no failure, and share these. Neither is changed.
var untraced, noCause = &tracing{}, &blame.Cause{}

func (d *Demand) newStart(trial *breaker.Trial) *Start {
	s := &Start{workload: d.workload, demand: d, admittedAt: time.Now(), placement: blame.Worker{Template: d.template}, traced: untraced, cause: noCause}
	if trial != nil {
		s.setTrial(trial)
	}
	return s
}

func (s *Start) setTrial(trial *breaker.Trial) {
	s.trial = trial
	trial.Notify(s.judgedLocked)
}

// Decision is Admitted, or in observe mode the refusal that the start would have met.
func (s *Start) Decision() Decision { return cmp.Or(s.overruled, Admitted) }

// Failed reports whether the start counts as failed, or will once blame has been laid.
func (s *Start) Failed() bool {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	return s.underReview || s.trial != nil && s.trial.Snapshot().Failed
}

// TraceUnder makes the start's outcomes children of the given span, with these attributes.
func (s *Start) TraceUnder(parent trace.SpanContext, attributes ...attribute.KeyValue) {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	s.traced = tracedUnder(parent, attributes)
}

func tracedUnder(parent trace.SpanContext, attributes []attribute.KeyValue) *tracing {
	if !parent.IsValid() {
		return untraced
	}
	return &tracing{parent, attributes}
}

// Report tells the workload what has become of the worker.
func (s *Start) Report(e Event) {
	w := s.workload
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.over {
		return
	}
	if w.lastNews = time.Now(); s.trial == nil && s.parkedLocked(e) || s.unfollowLocked(e) {
		return
	}
	if s.countLossLocked(e); e.Cause.AtCreate {
		s.triedLocked(&e.Cause)
	} else if e.Phase != Gone {
		s.triedLocked(nil)
	}
	s.followTaskLocked(e)
	s.timeQueueLocked(e)
	e.Cause.Reason, e.Cause.Text = oneLine(e.Cause.Reason), oneLine(e.Cause.Text)
	if e.Node != "" && s.placement.Node == "" {
		s.placement.Node, s.placement.AdmittedAt = oneLine(e.Node), s.admittedAt
		s.placement.PlacedAt = cmp.Or(s.placement.PlacedAt, time.Now()) // news of it may have been skipped
		if w.steering.Hindsight {
			w.nodes.See(s.placement.Node)
		}
		w.nodes.Place(&s.placement)
	}
	if !s.underReview {
		if s.vacateLocked(e) {
			return
		}
		s.applyLocked(e)
	}
	if e.Cause.AtCreate && s.worker.ID == "" && s.trial.Snapshot().Charged {
		s.noteLocked() // no replay would tell of it
	}
	if s.over = e.Phase >= Failed; s.over && !s.underReview {
		s.endLocked(e.Phase == Succeeded)
	}
}

func (s *Start) applyLocked(e Event) {
	hasRun := !s.runningSince.IsZero()
	switch {
	case e.Phase == Gone, e.Phase == GivenUp, e.Phase == Gated:
	case e.Phase == Succeeded:
		s.acquitLocked()
		s.trial.Succeeded()
		s.readyLocked()
	case e.Phase == Returned:
		s.workload.nodes.Remove(&s.placement, false)
	case e.Phase == Unseen:
		s.trial.Unseen()
		s.enterLocked(noSlot)
	case e.Phase == Running:
		s.acquitLocked()
		s.trial.Running()
		if s.runLocked(); !e.Unready {
			s.readyLocked()
		}
	case e.Phase == Aborted:
		s.failLocked(e.Cause, e.Ran)
	case e.Phase == Failed && !hasRun:
		s.failLocked(e.Cause, 0)
	case e.Phase == Crashed, hasRun && (e.Phase == Stuck || e.Phase == Failed):
		e.Ran = s.ranLocked(e)
		if s.runLocked(); s.trial.Early(e.Ran) && s.workload.mindsEndOf(e) {
			s.failLocked(e.Cause, e.Ran)
		} else {
			s.trial.Succeeded()
			s.workload.nodes.Remove(&s.placement, true)
		}
	case hasRun:
		s.moveLocked(runningSlot) // between two runs
	default:
		s.notRunLocked(e)
	}
}

// mindsEndOf is false for a task in a workload whose policy was chosen for workers that stay.
func (w *Workload) mindsEndOf(e Event) bool { return !e.Task || w.profile == TaskRunner }

// ranLocked is how long a worker that has ended ran.
func (s *Start) ranLocked(e Event) time.Duration {
	if s.runningSince.IsZero() || e.Late {
		return e.Ran
	}
	// Ran may be in whole seconds. It wins only if the worker was first seen late.
	return max(e.Ran-time.Second, time.Since(s.runningSince))
}

// notRunLocked takes news of a worker that has never run.
func (s *Start) notRunLocked(e Event) {
	faltering, timeout := s.falteringSince, s.workload.policy.StartTimeout
	s.enterLocked(startingSlot)
	switch e.Phase {
	case Queued:
		s.trial.Waiting()
	case Granted:
		s.trial.Starting()
		s.placement.PlacedAt = cmp.Or(s.placement.PlacedAt, time.Now())
	case Stuck:
		if e.RetriesFor == 0 {
			s.stickLocked(e.Cause)
			return
		}
		s.workload.faltering[s] = e.Cause
		s.workload.giveUpGraceLocked(s.demand.template, e.RetriesFor)
	case Unanswered:
		s.stickLocked(e.Cause)
		s.moveLocked(noSlot)
	case Accepted:
		s.trial.Starting()
		s.expectLocked(s.admittedAt.Add(timeout), s.trial.Waiting) // a probe that no scheduler looks at frees its place
	default:
		s.trial.Starting()
		s.placement.PlacedAt = cmp.Or(s.placement.PlacedAt, time.Now())
		s.retime = func() { s.notRunLocked(e) }
		due := s.placement.PlacedAt.Add(timeout)
		if e.Phase == Faltering {
			if s.falteringSince = cmp.Or(faltering, time.Now()); s.falteringSince.Add(falterGrace).Before(due) {
				s.workload.faltering[s] = e.Cause
				s.expectLocked(s.falteringSince.Add(falterGrace), func() { s.stickLocked(e.Cause) })
				return
			}
		}
		s.expectLocked(due, func() {
			text := strings.TrimSuffix(fmt.Sprintf("StartTimeout: not running after %v: %s", timeout, e.Cause.Text), ": ")
			s.stickLocked(blame.Cause{Reason: "StartTimeout", Text: text, Detail: e.Cause.Detail, Hint: e.Cause.Hint, Suspects: blame.Template | blame.Node})
		})
	}
}

// giveUpGraceLocked follows a worker whose node has begun to back off. Its siblings that falter will fare no better.
func (w *Workload) giveUpGraceLocked(template string, retriesFor time.Duration) {
	siblings := slices.DeleteFunc(slices.Collect(maps.Keys(w.faltering)), func(s *Start) bool { return s.demand.template != template })
	slices.SortFunc(siblings, func(a, b *Start) int { return a.placement.PlacedAt.Compare(b.placement.PlacedAt) })
	for _, s := range siblings {
		s.trial.RetriesAt(s.placement.PlacedAt.Add(retriesFor))
		s.stickLocked(w.faltering[s])
	}
}

func (s *Start) stickLocked(cause blame.Cause) {
	s.cause = &cause
	delete(s.workload.faltering, s)
	s.trial.Waive(cause.WastesNoStart())
	s.trial.Stuck(cause.Text)
	s.accuseInHindsightLocked(cause)
}

// failLocked gives the trial a final failure, after blame has said whether it is the node's.
func (s *Start) failLocked(cause blame.Cause, ran time.Duration) {
	withdraws := cause.Withdrawing && s.workload.nodes.Withdraws(s.placement.Node)
	judge := func(excused bool) {
		if s.cause = &cause; excused || withdraws {
			s.trial.Excuse()
		}
		s.trial.Waive(cause.WastesNoStart())
		if cause.BeforeLaunch {
			s.trial.Unlaunched(cause.Text)
		} else {
			s.trial.Aborted(cause.Text, ran)
		}
	}
	if s.workload.steering.Hindsight {
		judge(false)
		s.accuseInHindsightLocked(cause)
		return
	}
	s.underReview = s.workload.nodes.Accuse(&s.placement, cause, ran, func(excused bool) {
		s.underReview = false
		s.demand.underReview--
		if judge(excused); s.over {
			s.endLocked(false)
		}
	})
	if s.underReview {
		s.demand.underReview++
		s.workload.core.MarkUnsaved()
	} else {
		judge(false)
	}
}

func (s *Start) runLocked() {
	s.runningSince = cmp.Or(s.runningSince, time.Now())
	s.enterLocked(runningSlot)
}

func (s *Start) endLocked(well bool) {
	s.leaveLocked(well)
	s.trial.Done()
}

// leaveLocked gives up all that a live worker has.
func (s *Start) leaveLocked(well bool) {
	s.noteEndLocked()
	s.strikeOffLocked()
	delete(s.workload.turnover.unrefuted, s)
	s.workload.nodes.Remove(&s.placement, well)
	s.workload.core.MarkUnsaved()
	s.enterLocked(noSlot)
}

// enterLocked begins a phase that has no deadline yet.
func (s *Start) enterLocked(to slot) {
	if s.deadline != nil {
		s.deadline.Stop()
	}
	s.deadline, s.retime, s.falteringSince = nil, nil, time.Time{}
	delete(s.workload.faltering, s)
	s.moveLocked(to)
}

func (s *Start) moveLocked(to slot) {
	w, from := s.workload, s.slot
	if from == to || s.overruled != "" {
		return
	}
	s.slot = to
	w.occupied[from]--
	w.occupied[to]++
	w.losses.MostLive = max(w.losses.MostLive, w.liveLocked())
	if from > parkedSlot && w.policy.MaxStarting+w.policy.MaxLive != 0 {
		w.limiter.Wake()
	}
}

func (s *Start) expectLocked(due time.Time, expire func()) {
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(due), func() {
		defer s.workload.outbox.serve()
		s.workload.mu.Lock()
		defer s.workload.mu.Unlock()
		if s.deadline == timer {
			expire()
		}
	})
	s.deadline = timer
}

// oneLine makes a text fit a log line or a refusal.
func oneLine(text string) string {
	if text == "" {
		return ""
	}
	if cut := fmt.Sprintf("%.*s", maxCauseRunes, text); len(cut) < len(text) {
		text = cut + " [...]"
	}
	return strings.Join(strings.Fields(text), " ")
}
