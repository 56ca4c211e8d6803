package simulation

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// An account is the truth about one workload, to hold against what the proxy says of it.
type account struct {
	*workload
	objects, parked []*object
	allKeptAt       time.Duration

	requests []*request
	refusals []*refusal
	// failures counts the refusals, and the pods that have ever failed to start.
	failures int
	gaps

	spent       int           // as the proxy last showed it
	exhaustedAt time.Duration // 0 unless it is sure to be so
}

// A charge is what a pod should cost.
type charge struct {
	failed bool
	// verdictIn is the version in which it last failed, or ran after all. It is 0 if it has never failed.
	verdictIn, deletedIn int
	// toldAt is when the proxy was shown that, unless a kill has made it forget.
	toldAt time.Duration
}

// A refusal is a quota's, of a create as its manager wrote it.
type refusal struct {
	request *request
	at      time.Duration // by when the proxy has judged it
	excuse  excuse
}

func (w *world) noteVerdictLocked(o *object, failed bool) {
	if o.verdictIn == 0 && !failed {
		return
	}
	if o.verdictIn == 0 {
		w.accounts[o.task.index].failures++
	}
	o.failed, o.verdictIn, o.toldAt = failed, w.version, 0
}

func (w *world) noteRefusalLocked(r *request) {
	a := w.accounts[r.task.index]
	w.noteLocked("create refused:", r.name)
	r.refusal = &refusal{request: r, at: w.now() + longestWay}
	a.refusals, a.failures = append(a.refusals, r.refusal), a.failures+1
}

// checkSpentLocked holds at any moment.
func (w *world) checkSpentLocked(a *account, status admission.Status) {
	exhausted, before := status.State == breaker.Exhausted, a.spent
	if a.spent = status.Budget - status.BudgetLeft; w.trace != nil && a.spent != before {
		fmt.Fprintf(w.trace, "%11.6f %s has spent %d\n", w.now().Seconds(), a.name, a.spent)
	}
	switch {
	case a.spent > a.failures:
		w.failLocked(exact, "%s has been charged %d times for %d failures", a.name, a.spent, a.failures)
	case status.BudgetLeft == 0 && !exhausted:
		w.failLocked(exact, "%s has spent its budget of %d, and is %s", a.name, status.Budget, status.State)
	case exhausted && a.exhaustedAt == 0 && !w.settings.pending && !w.settings.observing:
		a.exhaustedAt = w.now()
		w.exhausted++
	}
}

// checkSentLocked follows a request that has reached the server.
func (w *world) checkSentLocked(r *request, body []byte) {
	if r == nil || bytes.Contains(body, []byte("rmproxy/parked")) {
		return
	}
	r.overruled = w.observedSinceLocked(r.sentAt) && w.refusedLocked(r.task.workload) != r.refusedBefore
	if a := w.accounts[r.task.index]; a.exhaustedAt != 0 && a.exhaustedAt < r.sentAt {
		w.failLocked(exact, "%s was sent, though it came after the budget of %s was spent", r.name, a.name)
	}
}

// checkTotalLocked is for the end, when the proxy must have charged each failure that has no excuse, and nothing else.
func (w *world) checkTotalLocked(a *account) {
	a.closeGap(math.MaxInt)
	var failures [excuses]int
	for _, refused := range a.refusals {
		if refused.request.heard != http.StatusCreated { // or the pod of an earlier try had taken the quota
			failures[refused.excused()]++
			w.noteLocked(excuseNames[refused.excused()]+":", refused.request.name)
		}
	}
	for _, o := range a.objects {
		if why := a.excused(o); o.failed || o.verdictIn != 0 && why == expired {
			failures[why]++
			w.noteLocked(excuseNames[why]+":", o.String())
		}
	}
	all := 0
	for why, n := range failures {
		w.failures[why], all = w.failures[why]+n, all+n
	}
	w.uncharged += all - a.spent
	if least := failures[noExcuse]; w.direct != nil && (a.spent < least || a.spent > all) {
		w.failLocked(exact, "%s has been charged %d times, want %d, and at most %d more", a.name, a.spent, least, all-least)
	}
}
