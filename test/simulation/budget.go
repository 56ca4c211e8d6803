package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// savedWithin is how soon the state file has a change.
const savedWithin = 101 * time.Millisecond

// An account is the truth about one workload, to hold against what the proxy says of it.
type account struct {
	*workload
	objects, parked []*object
	allKeptAt       time.Duration

	refusals []*refusal
	// failures counts the refusals, and the pods that have ever failed to start.
	failures int
	// The proxy could not have the news between the two versions of a gap. gapFrom begins one that has not ended.
	gaps    [][2]int
	gapFrom *int

	spent       int           // as the proxy last showed it
	exhaustedAt time.Duration // 0 unless it is sure to be so
}

// A charge is what a pod should cost.
type charge struct {
	failed              bool
	failedIn, deletedIn int // versions
	// observed says that it may have been started in observe mode, which keeps its outcome apart.
	observed bool
	// unheard says that no answer has told the proxy of it, and fetchedAt when a look-up did.
	unheard   bool
	fetchedAt time.Duration
	// sentAt and sentBy are of its create. journaled says that a kill has left only the note of that.
	sentAt    time.Duration
	sentBy    int
	journaled bool
}

// A refusal is a quota's, of a create as its manager wrote it.
type refusal struct {
	request  *request
	at       time.Duration // by when the proxy has judged it
	doubtful bool
}

func (a *account) openGap(version int) {
	if a.gapFrom == nil || version < *a.gapFrom {
		a.gapFrom = &version
	}
}

func (a *account) closeGap(version int) {
	if a.gapFrom != nil {
		a.gaps, a.gapFrom = append(a.gaps, [2]int{*a.gapFrom, version}), nil
	}
}

func (a *account) inGap(version int) bool {
	return slices.ContainsFunc(a.gaps, func(gap [2]int) bool { return gap[0] < version && version <= gap[1] })
}

// hasDouble says that the note of the object's create fits an earlier object too, which nothing tells from it.
func (a *account) hasDouble(o *object) bool {
	return o.journaled && slices.ContainsFunc(a.objects, func(other *object) bool {
		return (a.generatesName || other.name == o.name) && other.madeAt < o.madeAt &&
			(other.sentBy > o.sentBy || other.unheard && other.madeAt > o.sentAt-time.Minute)
	})
}

func (w *world) noteFailureLocked(o *object) {
	if o.failedIn == 0 {
		w.accounts[o.task.index].failures++
	}
	o.failed, o.failedIn = true, w.version
}

func (w *world) noteRefusalLocked(r *request) {
	a := w.accounts[r.task.index]
	// The proxy rightly takes it for no failure if an earlier try has made the pod.
	doubtful := w.observedSinceLocked(r.sentAt) || w.present[r.name] != nil
	w.noteLocked("create refused:", r.name)
	a.refusals, a.failures = append(a.refusals, &refusal{r, w.now() + longestWay, doubtful}), a.failures+1
}

func (w *world) doubtRefusalLocked(r *request) {
	if r == nil {
		return
	}
	for _, refused := range w.accounts[r.task.index].refusals {
		refused.doubtful = refused.doubtful || refused.request == r
	}
}

// noteLookUpLocked follows a look for the pod of an earlier try, which the proxy makes before it judges a refusal.
func (w *world) noteLookUpLocked(name string, takes time.Duration) {
	for _, a := range w.accounts {
		for _, refused := range a.refusals {
			if refused.at >= w.now() && refused.request.name == name {
				refused.at = max(refused.at, w.now()+takes)
			}
		}
	}
}

// noteUnheardLocked follows a create whose answer the proxy did not get. It finds a parked object by its label.
func (w *world) noteUnheardLocked(r *request) {
	if w.doubtRefusalLocked(r); r != nil && r.made != nil {
		r.made.unheard = !r.made.parked
	}
}

// noteFetchedLocked follows an answer of the proxy's that names the object.
func (w *world) noteFetchedLocked(o *object) {
	if o.unheard {
		o.unheard, o.fetchedAt = false, w.now()
	}
}

func (w *world) observedSinceLocked(at time.Duration) bool {
	return w.settings.observing || w.settings.observedUntil != 0 && w.settings.observedUntil >= at
}

func (w *world) doubtIfObservingLocked(o *object, since time.Duration) {
	o.observed = o.observed || w.observedSinceLocked(since)
}

// noteKillLocked doubts what was too new for the state file, and is not in the journal.
func (w *world) noteKillLocked() {
	unsaved := w.now() - savedWithin
	for _, a := range w.accounts {
		for _, refused := range a.refusals {
			refused.doubtful = refused.doubtful || refused.at > unsaved
		}
		for _, o := range a.objects {
			o.journaled = o.journaled || o.madeAt+longestWay > unsaved
			o.unheard = o.unheard || o.fetchedAt > max(unsaved, 0)
		}
		if a.exhaustedAt > unsaved {
			a.exhaustedAt = 0
		}
	}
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
	if a := w.accounts[r.task.index]; a.exhaustedAt != 0 && a.exhaustedAt < r.sentAt {
		w.failLocked(exact, "%s was sent, though it came after the budget of %s was spent", r.name, a.name)
	}
}

// checkTotalLocked is for the end, when the proxy must have charged each failure that it could know of, and nothing else.
func (w *world) checkTotalLocked(a *account) {
	a.closeGap(math.MaxInt)
	certain, doubtful := 0, 0
	for _, refused := range a.refusals {
		if refused.doubtful {
			doubtful++
		} else {
			certain++
		}
	}
	for _, o := range a.objects {
		maker := cmp.Or(o.owner, o)
		// A list shows how a pod ended, but not whether a Job's has been counted.
		missed := a.inGap(o.failedIn) && (o.owner != nil || a.inGap(o.deletedIn))
		if !o.failed { // it was stuck, and the proxy may not have seen it run
			missed = a.inGap(o.deletedIn)
		}
		switch {
		case o.failedIn == 0:
		case missed, o.failed && (maker.observed || maker.unheard || a.hasDouble(maker)):
			doubtful++
			w.noteLocked("may be charged:", o.String())
		case o.failed:
			certain++
			w.noteLocked("must be charged:", o.String())
		}
	}
	w.certain, w.doubtful = w.certain+certain, w.doubtful+doubtful
	if w.direct != nil && (a.spent < certain || a.spent > certain+doubtful) {
		w.failLocked(exact, "%s has been charged %d times, want %d, and at most %d more", a.name, a.spent, certain, doubtful)
	}
}
