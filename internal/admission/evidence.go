package admission

import (
	"cmp"
	"time"
)

const (
	maxExhibits    = 1000
	exhibitKeptFor = 7 * 24 * time.Hour
	// logFreshFor is how long one worker's log stands for those that fail in the same way.
	logFreshFor = 10 * time.Second
)

// Evidence is what other programs have said of a workload's last failure. It may hold any secret, so it is
// no part of Status, and is kept in memory alone. Its JSON form is part of the admin API.
type Evidence struct {
	// Detail is the words of the server, the webhook or the node.
	Detail string `json:"detail,omitempty"`
	// LogTail is the last output of a worker that failed in the same way, and LogOf names that worker.
	LogTail string `json:"log_tail,omitempty"`
	LogOf   string `json:"log_of,omitempty"`
	// Hint names a right with which the proxy could say more.
	Hint string `json:"hint,omitempty"`
}

// An exhibit is a workload's evidence, with the failure that it is for. It is replaced, and never changed.
type exhibit struct {
	Evidence
	failure   string
	kind      failureKind
	loggedAt  time.Time
	overruled bool
}

type failureKind struct{ template, reason string }

func (s *Start) kindLocked() failureKind { return failureKind{s.demand.template, s.cause.Reason} }

func (c *Core) exhibitOf(workload string) exhibit {
	kept, _ := c.evidence.Get(workload)
	e, _ := kept.(exhibit)
	return e
}

// Evidence returns that of the status's last failure, if it names one.
func (c *Core) Evidence(status Status) Evidence {
	if e := c.exhibitOf(status.Name); status.LastFailure != "" && e.failure == status.LastFailure {
		return e.Evidence
	}
	return Evidence{}
}

// keepEvidenceLocked follows a failure. As in Status, a start that only observe mode let through comes second.
func (s *Start) keepEvidenceLocked() {
	core, name := s.workload.core, s.workload.name
	e := core.exhibitOf(name)
	if s.overruled != "" && e.failure != "" && !e.overruled {
		return
	}
	if e.kind != s.kindLocked() {
		e = exhibit{kind: s.kindLocked()}
	}
	e.failure, e.Detail, e.Hint, e.overruled = s.cause.Text, s.cause.Detail, cmp.Or(s.cause.Hint, e.Hint), s.overruled != ""
	core.evidence.Add(name, e, exhibitKeptFor)
}

// WantsLog reports whether the start has failed as the last one did, and no fresh log shows why.
func (s *Start) WantsLog() bool {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.trial == nil || !s.trial.Snapshot().Failed {
		return false
	}
	e := w.core.exhibitOf(w.name)
	return e.kind == s.kindLocked() && time.Since(e.loggedAt) >= logFreshFor
}

// AddLog takes the log of a start that has failed, or the hint at why there is none. The start may be over.
func (s *Start) AddLog(found Evidence) {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.core.exhibitOf(w.name); e.kind == s.kindLocked() {
		e.LogTail, e.LogOf, e.Hint, e.loggedAt = found.LogTail, found.LogOf, found.Hint, time.Now()
		w.core.evidence.Add(w.name, e, exhibitKeptFor)
	}
}
