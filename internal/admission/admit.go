package admission

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/limiter"
)

var errRecalled = errors.New("waiting is of no use")

// Admit waits in line for one start, which may be parked. The error is a *Refusal or the context's.
func (w *Workload) Admit(ctx context.Context, r Request) (*Start, error) {
	began, d := time.Now(), w.demandFor(r)
	start, err := d.obtain(ctx, r)
	switch {
	case start != nil && start.Parked():
		w.rule(ctx, began, Ruling{Decision: Parked, Rule: d.refusal(nil).Rule, Count: 1})
	case start != nil:
		w.rule(ctx, began, Ruling{Decision: Admitted, Count: 1})
	case ctx.Err() != nil:
		if errors.Is(context.Cause(ctx), ctx.Err()) { // any other cause is the proxy's own
			w.rule(ctx, began, Ruling{Decision: Abandoned, Rule: "its caller hung up: " + d.refusal(nil).Rule, Count: 1})
		}
		return nil, ctx.Err()
	case w.core.Observing():
		start = d.adopt(ctx)
	default:
		refusal := d.refusal(err)
		w.rule(ctx, began, refusal.ruling(1))
		return nil, refusal
	}
	start.TraceUnder(trace.SpanContextFromContext(ctx))
	return start, nil
}

// Adopt counts a start that exists already, and so is never refused.
func (w *Workload) Adopt(template string) *Start { return w.Demand(template).Adopt() }

// Adopt is the workload's, for a start of this demand. What is wanted stays as it is.
func (d *Demand) Adopt() *Start { return d.adopt(context.Background()) }

// adopt decides at once what Admit would have decided after a wait. It is also all of observe
// mode, in which a start that would have been refused is counted so. Its worker would not have
// existed, so its outcome is kept apart from the breaker, the budget and the caps.
func (d *Demand) adopt(ctx context.Context) *Start {
	w, ruling := d.workload, Ruling{Decision: Admitted, Count: 1}
	var starts []*Start
	switch {
	case w.limiter.Borrow(d.gate(&starts, true)):
	case w.core.Observing():
		ruling = d.refusal(nil).ruling(1)
		ruling.Observed = true
		starts = append(starts, d.newStart(w.overruled.Adopt("")))
		starts[0].trial.Excuse()
		starts[0].overruled = ruling.Decision
		w.mu.Lock()
		starts[0].fillVacancyLocked()
		w.mu.Unlock()
	default:
		starts = append(starts, d.newStart(w.breaker.Adopt(d.template)))
		starts[0].Report(Event{Phase: Accepted})
	}
	w.rule(ctx, time.Now(), ruling)
	return starts[0]
}

func (d *Demand) obtain(ctx context.Context, r Request) (*Start, error) {
	if start := d.takeAtOnce(ctx); start != nil {
		return start, nil
	}
	d.findWay(ctx, r)
	start, err := d.wait(ctx, r)
	for d.waitsAgain(ctx, r, err) {
		start, err = d.wait(ctx, r)
	}
	return start, err
}

// takeAtOnce spares the usual create, which nothing holds, the cost of standing in line.
func (d *Demand) takeAtOnce(ctx context.Context) *Start {
	w := d.workload
	w.mu.Lock()
	alone := len(w.demands) == 0 && w.occupied[parkedSlot] == 0 && w.core.fleet() == nil && !w.core.Observing()
	d.wanted = 1
	w.mu.Unlock()
	var starts []*Start
	if !alone || ctx.Err() != nil || w.limiter.Take(1, d.gate(&starts, false)) == 0 {
		return nil
	}
	return starts[0]
}

// wait wants one start for as long as it may stand in line. Without one, it says why it left.
func (d *Demand) wait(ctx context.Context, r Request) (*Start, error) {
	ctx, recall := context.WithCancelCause(ctx)
	defer recall(nil)
	w := d.workload
	w.mu.Lock()
	d.recall = recall
	w.mu.Unlock()
	d.Set(1)
	defer d.leaveLine()
	w.mu.Lock()
	d.reviewLocked()
	w.mu.Unlock()
	defer d.keepLooking(ctx, r).Stop()

	var starts []*Start
	gate := d.gate(&starts, false)
	err := w.limiter.Wait(ctx, gate)
	if errors.Is(err, limiter.ErrTimeout) || errors.Is(err, limiter.ErrQueueFull) {
		d.takeInLobby(ctx, gate)
	}
	switch {
	case len(starts) > 0:
		return starts[0], nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	default:
		return nil, err
	}
}

// leaveLine also lets go of the caller's context, which the start would keep for its worker's life.
func (d *Demand) leaveLine() {
	d.Set(0)
	d.workload.mu.Lock()
	defer d.workload.mu.Unlock()
	d.recall = nil
}

// waitsAgain is for a caller who was recalled before it had looked for another way, or who is
// patient and lacks nothing but its own bucket's token.
func (d *Demand) waitsAgain(ctx context.Context, r Request, err error) bool {
	if errors.Is(err, errRecalled) {
		return d.findWay(ctx, r)
	}
	w := d.workload
	if !errors.Is(err, limiter.ErrTimeout) || w.core.fleet() != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.policy.Patient && (d.parksLocked() || d.passesBreakerLocked() && w.roomUnderCapsLocked() > 0)
}

// reviewLocked recalls a caller who need not wait, or may not, wherever it stands in line.
func (d *Demand) reviewLocked() {
	w := d.workload
	if holds := w.policy.Hold && !d.serial; d.recall != nil && (w.core.Observing() || !holds && !d.passesBreakerLocked() && !d.parksLocked()) {
		d.recall(errRecalled)
	}
}

func (w *Workload) reviewLine() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.policy.Hold || w.core.Observing() {
		for d := range w.demands {
			d.reviewLocked()
		}
	}
}

// gate is asked when the workload's own bucket has a token. It adds to starts if the breaker,
// the caps and the fleet agree. A start that is adopted takes the fleet's token on credit.
func (d *Demand) gate(starts *[]*Start, adopting bool) limiter.Gate {
	w := d.workload
	return func() (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		passes, capped := d.passesBreakerLocked(), w.roomUnderCapsLocked() <= 0
		parks := (!passes || capped) && d.parksLocked()
		if !passes && !parks {
			d.reviewLocked()
			return false, limiter.ErrStandAside // other templates must not wait for this one
		}
		if capped && !parks || !w.fleetReadyLocked(adopting) {
			return false, nil
		}
		start := d.newStart(nil)
		if parks {
			start.moveLocked(parkedSlot)
		} else if !start.beginLocked() {
			return false, limiter.ErrStandAside // it was paused just now
		}
		start.fillVacancyLocked()
		if w.chargeFleetLocked(); !adopting {
			d.wanted--
		}
		*starts = append(*starts, start)
		return true, nil
	}
}

func (d *Demand) passesBreakerLocked() bool {
	return !d.sparedLocked() && (d.workload.breaker.Admits(d.template) || d.overrulesLocked())
}

// overrulesLocked says that only a cool-down or its probes stand in the way, and must not.
func (d *Demand) overrulesLocked() bool {
	return d.urgent && inOutage(d.workload.breaker.StatusOf(d.template))
}

// beginLocked gives a start its trial and its slot, if the breaker agrees or is overruled.
func (s *Start) beginLocked() bool {
	b, d := s.workload.breaker, s.demand
	trial, ok := b.Allow(d.template)
	if !ok {
		if !d.overrulesLocked() {
			return false
		}
		trial = b.Adopt(d.template)
	}
	s.setTrial(trial)
	if s.moveLocked(startingSlot); s.generation < stormGeneration && trial.Snapshot().Probe {
		s.inheritLocked(d.template, stormGeneration)
	}
	return true
}

func inOutage(status breaker.Status) bool {
	return status.State == breaker.Open || status.State == breaker.Recovering
}
