package admission

import (
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// hindsightEvery is how often the nodes are reviewed for a front that does not call ReviewNodes.
const hindsightEvery = 250 * time.Millisecond

// ReviewNodes is for a front that can steer round nodes, each time that it has fresh news of
// all its workers. From the first call on, a failure that may be its node's waits for the next.
func (w *Workload) ReviewNodes(cluster blame.Cluster) {
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reviewNodesLocked(cluster)
}

func (w *Workload) reviewNodesLocked(cluster blame.Cluster) {
	if w.core.Observing() {
		cluster.MaxShare = 0
	}
	w.nodes.Review(cluster, func(template string) breaker.State { return w.breaker.StatusOf(template).State })
}

// Steer is for a front whose news of its workers is always fresh, and which cannot make their
// replacements wait. It returns the nodes that a new worker should keep off.
func (w *Workload) Steer(cluster blame.Cluster) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steering = cluster; w.core.Observing() {
		return nil
	}
	return w.withFleetNodesLocked(w.nodes.Shunned())
}

// accuseInHindsightLocked follows a failure that has been counted, and takes it back if its node is barred.
func (s *Start) accuseInHindsightLocked(cause blame.Cause) {
	w := s.workload
	if !w.steering.Hindsight || s.accused || s.overruled != "" || s.placement.Node == "" || !s.trial.Snapshot().Failed {
		return
	}
	if !w.reviewing {
		w.reviewing = true
		w.keepReviewingLocked()
	}
	s.accused = true
	w.nodes.Accuse(&s.placement, cause, time.Since(s.placement.PlacedAt), func(excused bool) {
		if excused {
			s.trial.Excuse()
		}
	})
}

// acquitLocked is for a worker that was stuck, and has run after all.
func (s *Start) acquitLocked() {
	if s.accused && s.runningSince.IsZero() {
		s.accused = false
		s.workload.nodes.Acquit(&s.placement)
	}
}

func (w *Workload) keepReviewingLocked() {
	w.reviewNodesLocked(w.steering)
	time.AfterFunc(hindsightEvery, func() {
		defer w.outbox.serve()
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.reviewing = w.nodes.Busy(); w.reviewing {
			w.keepReviewingLocked()
		}
	})
}

// Avoid returns the barred nodes, each with the end of its ban.
func (w *Workload) Avoid() map[string]time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nodes.Avoid()
}

// RestoreBan takes up what Avoid told an earlier process.
func (w *Workload) RestoreBan(node string, until time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes.Bar(node, until)
}
