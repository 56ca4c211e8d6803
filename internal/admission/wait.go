package admission

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/limiter"
)

var (
	errBreakerShut = errors.New("the breaker admits nothing")
	errRecalled    = errors.New("recalled from the line")
)

// A waiter is a call of Admit that may be in the limiter's line.
type waiter struct {
	variant string
	recall  context.CancelCauseFunc
}

// Admit waits in line for one start. The variant names what is to be started, as
// breaker.Allow describes. The error is a *Refusal or the context's.
func (w *Workload) Admit(ctx context.Context, variant string) (*Start, error) {
	start, err := w.decide(ctx, variant)
	if err != nil {
		return nil, err
	}
	start.TraceUnder(trace.SpanContextFromContext(ctx))
	return start, nil
}

func (w *Workload) decide(ctx context.Context, variant string) (*Start, error) {
	var start *Start
	began := time.Now()
	gate := func() (open bool, err error) {
		start, err = w.tryStart(variant)
		return start != nil, err
	}
	deadline := began.Add(w.Policy().Limiter.MaxWait)
	waitCtx, err := ctx, errRecalled
	for recalls := 0; errors.Is(err, errRecalled) && ctx.Err() == nil; recalls++ {
		if w.core.Observing() {
			return w.observe(ctx, variant), nil
		}
		if recalls == 1 { // a second stay in line must not lengthen the wait
			var cancel context.CancelFunc
			waitCtx, cancel = context.WithDeadlineCause(ctx, deadline, limiter.ErrTimeout)
			defer cancel()
		}
		err = w.wait(waitCtx, variant, gate)
	}
	switch {
	case err == nil:
		w.rule(ctx, began, Ruling{Decision: Admitted, Count: 1})
		return start, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		refusal := w.refusal(err)
		w.rule(ctx, began, refusal.ruling(1))
		return nil, refusal
	}
}

func (w *Workload) wait(ctx context.Context, variant string, gate limiter.Gate) error {
	ctx, recall := context.WithCancelCause(ctx)
	defer recall(nil)
	self := &waiter{variant: variant, recall: recall}
	w.mu.Lock()
	w.waiters[self] = true
	hold := w.policy.Hold
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiters, self)
	}()

	if w.core.Observing() { // it began just before this start could be recalled
		return errRecalled
	}
	// A variant that ends the cool-down must be the probe itself, so it skips the line.
	if w.breaker.Status().State == breaker.Open && w.limiter.Take(1, gate) == 1 {
		return nil
	}
	if !hold && !w.breaker.Admits(variant) {
		return errBreakerShut
	}
	err := w.waitInLine(ctx, variant, gate)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// reviewLine recalls those whose answer has changed, wherever they stand in line: all in
// observe mode, and at a shut breaker those that may not be held or that bring news.
func (w *Workload) reviewLine() {
	w.mu.Lock()
	defer w.mu.Unlock()
	observing, shut := w.core.Observing(), !w.breaker.Admits("")
	for waiter := range w.waiters {
		if observing || shut && (!w.policy.Hold || w.breaker.Admits(waiter.variant)) {
			waiter.recall(errRecalled)
		}
	}
}
