package admission

import (
	"context"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// lookEvery is how often a caller in line looks for another way than to wait.
const lookEvery = 200 * time.Millisecond

// A Request is one create whose caller can wait. Only Template is needed. Its functions are
// called only while the create is held, under no lock, and may outlast Admit.
type Request struct {
	// Template stands for what workers that fail alike have in common.
	Template          string
	Server, Namespace string
	// DryRun makes the create without effect, and returns nil if it would have been accepted.
	DryRun func(context.Context) *blame.Cause
	// CanPark says that the front could make the worker and keep it from starting.
	CanPark func(context.Context) bool
	// Fragile says that a refusal is fatal to the caller's task, so that no cool-down may refuse it.
	Fragile bool
	// Urgent says that any wait may be fatal too, so that no cool-down may hold it.
	Urgent bool
	// HidesTimeout says that the manager may give a parked worker up sooner than its front expects.
	HidesTimeout bool
	// CountsRefusals says that the manager takes a create that fails for a failed worker.
	CountsRefusals bool
	// Serial says that all of the manager's work waits for the answer, so that the breaker must not delay it.
	Serial bool
	// Task, if set, is the same for a worker and for the one that its manager asks for if it fails to start.
	Task string
}

func (w *Workload) demandFor(r Request) *Demand {
	d := w.Demand(r.Template)
	if d.countsRefusals, d.serial, d.hidesTimeout = r.CountsRefusals, r.Serial, r.HidesTimeout; r.DryRun != nil {
		d.place = new(w.placeOf(r))
	}
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	d.urgent = w.policy.Park && (r.Urgent || r.HidesTimeout && time.Now().Before(w.lot.impatientUntil))
	d.askedLocked(1)
	d.joinTaskLocked(r.Task)
	return d
}

func (w *Workload) placeOf(r Request) blame.Place {
	return blame.Place{Server: r.Server, Namespace: r.Namespace, Workload: w.name}
}

// Holds says that a create of the template would wait for more than a token, and not for dry runs.
func (w *Workload) Holds(template string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := !w.breaker.Admits(template) && !w.breaker.StatusOf(template).AtCreate || w.roomUnderCapsLocked() <= 0
	return held && !w.core.Observing()
}

// findWay looks for something better for a create that is held than to wait and be refused.
// It reports whether it has found something new.
func (d *Demand) findWay(ctx context.Context, r Request) bool {
	w := d.workload
	w.mu.Lock()
	if d.parksLocked() { // again, perhaps
		w.limiter.Wake()
	}
	settled := d.parksLocked() || d.passesBreakerLocked() && w.roomUnderCapsLocked() > 0
	mayPark, mayOverrule := d.mayParkLocked(), r.Fragile && w.policy.Park && !d.urgent
	w.mu.Unlock()
	if settled || ctx.Err() != nil || w.core.Observing() {
		return false
	}
	canPark := mayPark && r.CanPark != nil && r.CanPark(ctx)
	if !canPark && !mayOverrule {
		return d.probeForFree(ctx, r)
	}
	w.mu.Lock()
	if ctx.Err() == nil { // or the wait is over, and its start is not to be changed
		d.parkable, d.urgent = canPark, !canPark
	}
	w.mu.Unlock()
	w.limiter.Wake()
	return true
}

// keepLooking repeats findWay until ctx ends. A caller who does not wait stops it unused.
func (d *Demand) keepLooking(ctx context.Context, r Request) *time.Timer {
	return time.AfterFunc(lookEvery, func() {
		if ctx.Err() == nil {
			d.findWay(ctx, r)
			d.keepLooking(ctx, r)
		}
	})
}

// probeForFree ends a cool-down whose failures all came at create, once a dry run passes.
func (d *Demand) probeForFree(ctx context.Context, r Request) bool {
	w := d.workload
	status := w.breaker.StatusOf(d.template)
	if r.DryRun == nil || status.State != breaker.Open || !status.AtCreate {
		return false
	}
	passed := w.core.creates.Try(w.placeOf(r), status.RetryIn, func() *blame.Cause { return r.DryRun(context.WithoutCancel(ctx)) })
	if passed {
		w.breaker.Probe(d.template, "a dry run passed")
	}
	return passed
}

// triedLocked files the outcome of a create that dry runs could repeat. cause is nil if it was accepted.
func (s *Start) triedLocked(cause *blame.Cause) {
	w, place := s.workload, s.demand.place
	switch {
	case place == nil || s.overruled != "":
	case cause == nil:
		s.demand.place = nil
		w.core.creates.Accepted(*place)
		s.trial.Created()
	default:
		w.refusedAt = *place
		w.core.creates.Refused(*place, cause.Suspects)
		s.trial.AtCreate()
	}
}
