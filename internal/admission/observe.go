package admission

import (
	"context"
	"time"
)

// SetObserving turns observe mode on or off. While it is on every start goes at once, and
// those that would have been refused are counted as refused all the same.
func (c *Core) SetObserving(on bool) {
	if was := c.observing.Swap(on); on && !was {
		for _, w := range c.sorted() {
			w.reviewLine()
		}
	}
}

// Observing says that a front must change no traffic.
func (c *Core) Observing() bool { return c.observing.Load() }

// observe decides at once what Admit would have decided after a wait.
func (w *Workload) observe(ctx context.Context, variant string) *Start {
	var start *Start
	gate := func() (open bool, err error) {
		start, err = w.tryStart(variant)
		return start != nil, err
	}
	if w.limiter.Take(1, gate) == 0 && w.limiter.Delay(1) <= w.Policy().Limiter.MaxWait {
		if open, _ := gate(); open {
			go w.limiter.Wait(context.WithoutCancel(ctx), nil) //nolint:errcheck // it only keeps the start's place in line
		}
	}
	if start != nil {
		w.rule(ctx, time.Now(), Ruling{Decision: Admitted, Count: 1})
		return start
	}
	return w.overrule(ctx, w.refusal(nil), 1)[0]
}

// overrule notes a refusal and lets the starts go. They would not have existed, so their
// outcomes are counted apart from the breaker, the budget and the caps.
func (w *Workload) overrule(ctx context.Context, refusal *Refusal, n int) []*Start {
	ruling := refusal.ruling(n)
	ruling.Observed = true
	w.rule(ctx, time.Now(), ruling)
	starts := make([]*Start, n)
	for i := range starts {
		trial, _ := w.overruled.Allow("") // it never opens: every trial is excused
		trial.Excuse()
		starts[i] = &Start{workload: w, trial: trial, admittedAt: time.Now(), overruled: refusal.Decision}
	}
	return starts
}
