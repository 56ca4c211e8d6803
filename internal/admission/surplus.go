package admission

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A roll counts the starts that are kept in snapshots. Past its limit they go as ever, but
// are not followed, so that the proxy stores no more than it has room to restore.
type roll struct {
	count   atomic.Int64
	limit   int64 // 0 for none
	warning rate.Sometimes
}

// SetMaxWorkers must be called before the first start. Restore takes every worker, whatever the limit.
func (c *Core) SetMaxWorkers(limit int) {
	c.roll.limit, c.roll.warning.Interval = int64(limit), time.Minute
}

func (s *Start) enrolLocked() {
	w, roll := s.workload, &s.workload.core.roll
	if w.named[s] {
		return
	}
	if s.surplus = roll.count.Add(1) > roll.limit && roll.limit > 0; s.surplus {
		roll.count.Add(-1)
		return
	}
	w.named[s] = true
}

func (s *Start) strikeOffLocked() {
	if w := s.workload; w.named[s] {
		delete(w.named, s)
		w.core.roll.count.Add(-1)
	}
}

// unfollowLocked ends a surplus start at the first news of its live worker, and reports whether it did.
func (s *Start) unfollowLocked(e Event) bool {
	if !s.surplus || s.worker.ID == "" || e.Phase == Gated || e.Phase >= Failed || s.underReview {
		return false
	}
	w := s.workload
	s.triedLocked(nil)
	s.trial.Unseen() // and not Done, so that a probe still ends its outage
	s.leaveLocked(false)
	s.over = true
	w.core.roll.warning.Do(func() {
		w.log(slog.LevelWarn, "too many workers: new ones start, but their failures are not seen", slog.Int64("limit", w.core.roll.limit))
	})
	return true
}

// Unfollowed says that there was no room for the start. Its front may forget the worker.
func (s *Start) Unfollowed() bool {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	return s.surplus && s.over
}
