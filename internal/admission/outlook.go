package admission

import (
	"cmp"
	"time"
)

// queueMemory is how long a slow placement stands for the next.
const queueMemory = time.Hour

// An Outlook is what a front needs to say how long a start may stay parked.
type Outlook struct {
	// OutageBegan is zero if no outage holds the start.
	OutageBegan time.Time
	LastFailure string
	// Queueing is the longest that one of the workload's workers has lately waited for capacity.
	Queueing time.Duration
}

type queueing struct {
	longest time.Duration
	at      time.Time
}

func (q queueing) lately() time.Duration {
	if time.Since(q.at) > queueMemory {
		return 0
	}
	return q.longest
}

// Outlook is as of now.
func (s *Start) Outlook() Outlook {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.breaker.StatusOf(s.demand.template)
	return Outlook{OutageBegan: status.Since, LastFailure: status.LastFailure, Queueing: w.queueing.lately()}
}

// A Prospect is what is likely to become of a start.
type Prospect int

const (
	// Sound is one that runs, or that no outage touches.
	Sound Prospect = iota
	// Held is one that an outage keeps parked.
	Held
	// Doomed is one that has failed, or goes in spite of an outage.
	Doomed
)

// Prospect is as of now.
func (s *Start) Prospect() Prospect {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s.trial != nil && s.trial.Snapshot().Failed:
		return Doomed
	case s.slot == runningSlot, !inOutage(w.breaker.StatusOf(s.demand.template)):
		return Sound
	case s.trial == nil && !s.demand.urgent:
		return Held
	default:
		return Doomed
	}
}

func (s *Start) timeQueueLocked(e Event) {
	switch w := s.workload; {
	case e.Phase == Queued:
		s.queuedAt = cmp.Or(s.queuedAt, time.Now())
	case e.Node != "" && !s.queuedAt.IsZero():
		if took := time.Since(s.queuedAt); took >= w.queueing.lately() {
			w.queueing = queueing{took, time.Now()}
		}
		s.queuedAt = time.Time{}
	}
}
