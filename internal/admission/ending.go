package admission

import (
	"slices"

	"github.com/rmproxy/rmproxy/breaker"
)

// NoteEnd is for a start that is over, where the news of that comes only once. Call AwaitNote before passing it on.
func (s *Start) NoteEnd() {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.core.journal == nil || s.worker.ID == "" || s.overruled != "" {
		return
	}
	saved := s.snapshotLocked()
	saved.Trial.Charged = saved.Trial.Charged || s.underReview
	w.notes++
	s.awaitNote = w.core.journal(Note{Workload: w.name, Profile: w.profile, Number: w.notes, Start: saved, Ended: true})
}

// A startKey tells apart two starts to which a manager has given one id.
type startKey struct {
	Worker
	admittedAt int64
}

func (s StartSnapshot) key() startKey { return startKey{s.Worker, s.AdmittedAt.UnixNano()} }

// end counts the starts that are still in the snapshot though they have ended, and takes them out.
func (s *Snapshot) end(ends map[startKey]breaker.TrialSnapshot) {
	s.Starts = slices.DeleteFunc(s.Starts, func(saved StartSnapshot) bool {
		last, ended := ends[saved.key()]
		switch {
		case saved.Trial.Failed:
		case last.Charged:
			s.Breaker.CountFailure(saved.Trial)
		case last.Started && !saved.Trial.Started:
			s.Breaker.Started++
		}
		return ended
	})
}
