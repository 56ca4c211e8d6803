package simulation

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// The checks, as a violation names them.
const (
	twice    = "no pod twice"
	madeUp   = "no made-up success"
	stranded = "no parked pod stranded"
	exact    = "the budget exact"
	lost     = "no task lost"
)

// unkeptLimit is how long the proxy may be unaware of a parked pod, or fail to lift its gate.
const unkeptLimit = 90 * time.Second

func (w *world) failLocked(check, format string, args ...any) {
	if !w.over {
		w.Violation = fmt.Sprintf("%s: at %.3f s, ", check, w.now().Seconds()) + fmt.Sprintf(format, args...)
		w.noteLocked("VIOLATION", w.Violation)
		w.endLocked()
	}
}

// checkLocked follows each fault, and each second of the calm. The other checks are made as things happen.
func (w *world) checkLocked() {
	if w.proxy == nil {
		return
	}
	statuses := w.proxy.server.Workloads()
	for _, a := range w.accounts {
		var status admission.Status
		if i := slices.IndexFunc(statuses, func(s admission.Status) bool { return s.Name == a.name }); i >= 0 {
			status = statuses[i]
			w.checkSpentLocked(a, status)
		}
		if len(a.parked) <= status.Parked {
			a.allKeptAt = w.now()
		} else if w.now()-max(a.allKeptAt, a.parked[0].madeAt) > unkeptLimit {
			w.failLocked(stranded, "%s has %v parked, and for %v the proxy has known of only %d", a.name, a.parked, unkeptLimit, status.Parked)
		}
	}
}

// checkMadeLocked follows a create that has been stored.
func (w *world) checkMadeLocked(r *request, o *object) {
	switch {
	case r.made != nil:
		w.failLocked(twice, "one request has made %v and %v", r.made, o)
	case r.refused:
		w.failLocked(twice, "a request that was refused has made %v", o)
	}
	r.made, o.request = o, r
	r.unanswered = r.unanswered || r.sentBy != w.lives
}

// checkAnswerLocked follows what a manager has heard.
func (w *world) checkAnswerLocked(r *request, a answer) {
	if r.heard, r.refused = a.status, a.isRefusal(); r.refused && r.made != nil {
		w.failLocked(twice, "a request that has made %v is refused, and will be repeated", r.made)
	}
	if a.status/100 != 2 {
		return
	}
	switch o := w.objects[a.uid]; {
	case o == nil || o.task != r.task || a.status != http.StatusCreated:
		w.failLocked(madeUp, "the %d for %s names %q, which is not its object", a.status, r.name, a.uid)
	case o.deletedAt != 0 && o.deletedAt < r.sentAt:
		w.failLocked(madeUp, "the 201 for %s names %v, which was deleted %v before the request", r.name, o, r.sentAt-o.deletedAt)
	}
}

func (w *world) endTaskLocked(t *task, end outcome) {
	if w.over {
		return
	}
	w.noteLocked("task ends", fmt.Sprint(t.kind, "-", t.id, " ", end.loss))
	end.ended = true
	w.outcomes[t.id], w.tasksLeft = end, w.tasksLeft-1
	if w.direct == nil {
		return
	}
	w.asked++
	switch direct := w.direct.outcomes[t.id]; {
	case direct.loss != "":
		if end.loss == "" {
			w.saved++
		}
		return
	case end.loss != "":
		w.failLocked(lost, "%s-%d %s, and is done with no proxy", t.kind, t.id, end.loss)
	}
	w.doneDirectly++
}

// checkEndLocked is for when the proxy has had time to hear of everything.
func (w *world) checkEndLocked() {
	w.checkLocked()
	for _, a := range w.accounts {
		if len(a.parked) > 0 {
			w.failLocked(stranded, "%v are still parked", a.parked)
		}
	}
	if i := slices.IndexFunc(w.outcomes, func(o outcome) bool { return !o.ended }); i >= 0 {
		w.failLocked(lost, "%s-%d has not ended %v after the faults", w.tasks[i].kind, i, recoveryLimit)
	}
	for _, a := range w.accounts {
		w.checkTotalLocked(a)
	}
	w.episodes++
}
