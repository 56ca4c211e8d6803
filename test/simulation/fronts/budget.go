package fronts

import (
	"cmp"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
)

// An excuse says why the proxy cannot be sure of a failure, and so may or may not charge it.
type excuse string

const (
	observed  excuse = "it was started in observe mode"
	lateCrash excuse = "news of its crash was late, and came 30 s after its start"
)

// stableAfter is the default age from which a crash is no failed start.
const stableAfter = 30 * time.Second

// A start is one worker, as it truly fares.
type start struct {
	name, node string
	kind       int
	failed     bool
	excuse     excuse
}

func (s *start) doubt(e excuse) { s.excuse = cmp.Or(s.excuse, e) }

// An account is the truth about the workload, to hold against what the proxy says of it.
type account struct {
	starts   []*start
	failures int
	// The budget and its use, as the proxy last showed them.
	budget, spent int
	exhaustedAt   time.Duration // 0 unless it is sure to be so
}

func (w *world) newStart(name, node string, kind int) *start {
	s := &start{name: name, node: node, kind: kind}
	w.starts = append(w.starts, s)
	w.tally.starts++
	w.doubtIfObserving(s)
	return s
}

func (w *world) doubtIfObserving(s *start) {
	if w.mayObserve() {
		s.doubt(observed)
	}
}

func (w *world) noteFailure(s *start) {
	if !s.failed {
		s.failed, w.failures = true, w.failures+1
	}
}

// check follows each fault, and each second of the calm. The other checks are made as things happen.
func (w *world) check() {
	status := w.status()
	if status.Name == "" {
		return
	}
	spent, exhausted, reloaded := status.Budget-status.BudgetLeft, status.State == breaker.Exhausted, w.budget != 0 && w.budget != status.Budget
	if spent != w.spent {
		w.note("%d of %d are spent", spent, status.Budget)
	}
	w.budget, w.spent = status.Budget, spent
	switch {
	case spent > w.failures:
		w.fail(exact, "%d failures have been charged %d times", w.failures, spent)
	case status.BudgetLeft == 0 && !exhausted:
		w.fail(exact, "the budget of %d is spent, and the state is %s", status.Budget, status.State)
	case !exhausted || reloaded || w.mayObserve():
		w.exhaustedAt = 0
	case w.exhaustedAt == 0:
		w.exhaustedAt = w.now()
		w.tally.exhausted++
	}
	if reloaded {
		w.hit(reload, "")
	}
}

// checkLetThrough follows an ask or an offer that came to the proxy at the given time.
func (w *world) checkLetThrough(what string, cameAt time.Duration) {
	if w.check(); w.exhaustedAt != 0 && w.exhaustedAt < cameAt {
		w.fail(exact, "%s was let through, though the budget was spent", what)
	}
}

// checkTotal is for the end, when the proxy must have charged each failure that it could be sure of, and nothing else.
func (w *world) checkTotal() {
	w.tally.failures = map[excuse]int{}
	for _, s := range w.starts {
		if s.failed {
			w.tally.failures[s.excuse]++
			w.note("%s has failed; its excuse is %q", s.name, s.excuse)
		}
	}
	if w.tally.uncharged = w.failures - w.spent; w.tally.failures[""] == w.failures {
		w.tally.exact = w.failures
	}
	if certain := w.tally.failures[""]; w.spent < certain {
		w.fail(exact, "%d failures have been charged, want %d to %d", w.spent, certain, w.failures)
	}
}
