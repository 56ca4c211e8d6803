package admission

import (
	"context"
	"math"
	"time"
)

// Unbounded is the room of a template that nothing holds.
const Unbounded = math.MaxInt

// Room is for a front that cannot hold a start, and can only keep its manager from making one. It says how
// many starts of the template may follow, and takes nothing: each is adopted as it comes, on credit.
func (w *Workload) Room(template string) int {
	hasToken, hasFleet := w.limiter.Delay(1) == 0, w.core.fleet() != nil
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.core.Observing():
		return Unbounded
	case !hasToken && (hasFleet || !w.policy.Patient), w.share.owed > 0 && w.share.lastWait > 0:
		return 0
	case w.policy.MaxStarting+w.policy.MaxLive == 0:
		return w.breaker.Room(template)
	default:
		return min(w.breaker.Room(template), max(w.roomUnderCapsLocked(), 0))
	}
}

// Outage reports whether a cool-down or its probes hold the template, and nothing stronger does.
func (w *Workload) Outage(template string) bool { return inOutage(w.breaker.StatusOf(template)) }

// Withhold counts n chances to start the template that a lack of Room has cost the manager, and says why.
func (w *Workload) Withhold(template string, n int) *Refusal {
	refusal := w.Demand(template).refusal(nil)
	w.rule(context.Background(), time.Now(), refusal.ruling(n))
	return refusal
}
