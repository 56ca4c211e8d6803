package admission

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// CountRefused counts n starts that TryAdmit did not admit.
func (w *Workload) CountRefused(refusal *Refusal, n int) {
	w.rule(context.Background(), time.Now(), refusal.ruling(n))
}

// CountCollapsed counts a request that was given the answer of another.
func (w *Workload) CountCollapsed(ctx context.Context) {
	w.rule(ctx, time.Now(), Ruling{Decision: Collapsed, Count: 1})
}

// CountCrowded counts a request that was refused before admission, for lack of room.
func (w *Workload) CountCrowded(ctx context.Context, limit error) {
	w.rule(ctx, time.Now(), Ruling{Decision: QueueFull, Rule: limit.Error(), Count: 1})
}

// rule counts, traces and announces a decision that took from began until now.
func (w *Workload) rule(ctx context.Context, began time.Time, r Ruling) {
	r.Workload, r.Waited = w.name, time.Since(began)
	var links []trace.Link
	w.mu.Lock()
	switch r.Decision {
	case Admitted:
		w.admitted += r.Count
	case Collapsed:
		w.collapsed += r.Count
	case CoolingDown, BudgetExhausted:
		links = append(append(links, w.openedBy...), w.latestFailures...)
		fallthrough
	default:
		w.refused += r.Count
	}
	w.mu.Unlock()
	r.Trace = w.traceRuling(ctx, began, r, links)
	w.core.audience().Decided(r)
}
