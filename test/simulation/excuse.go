package simulation

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// savedWithin is how soon the state file has a change.
const savedWithin = 102 * time.Millisecond

// An excuse is why the budget need not count a failure.
type excuse int

const (
	noExcuse excuse = iota
	expired
	unheard
	repeated
	overruled
	excuses
)

var excuseNames = [excuses]string{
	noExcuse:  "must be charged",
	expired:   "pod deleted while its watch had expired",
	unheard:   "refusal that never reached the proxy",
	repeated:  "refusal of a repeat whose pod exists",
	overruled: "start that observe mode would have refused",
}

// gaps are the spans of versions that the server has refused to replay. from begins one that has not ended.
type gaps struct {
	spans [][2]int
	from  *int
}

func (g *gaps) openGap(version int) {
	if g.from == nil || version < *g.from {
		g.from = &version
	}
}

func (g *gaps) closeGap(version int) {
	if g.from != nil {
		g.spans, g.from = append(g.spans, [2]int{*g.from, version}), nil
	}
}

func (g *gaps) inGap(version int) bool {
	return slices.ContainsFunc(g.spans, func(span [2]int) bool { return span[0] < version && version <= span[1] })
}

func (a *account) excused(o *object) excuse {
	switch maker := cmp.Or(o.owner, o); {
	// A listed pod that no answer has named waits for the replay, in memory alone.
	case (o.toldAt == 0 || maker.request.unanswered) && a.inGap(o.verdictIn) && a.inGap(o.deletedIn):
		return expired
	case o.failed && (maker.request.overruled || a.hasOverruledDouble(maker)):
		return overruled
	default:
		return noExcuse
	}
}

// hasOverruledDouble says that the proxy, for want of an answer, cannot tell the object from one that it keeps apart.
func (a *account) hasOverruledDouble(o *object) bool {
	return o.request.unanswered && slices.ContainsFunc(a.requests, func(r *request) bool {
		return r.overruled && (a.generatesName || r.name == o.name) && r.sentAt < o.madeAt && r.sentAt > o.request.sentAt-2*time.Minute
	})
}

func (r *refusal) excused() excuse {
	switch {
	case r.request.overruled:
		return overruled
	case r.request.heard == http.StatusForbidden:
		return noExcuse
	default:
		return r.excuse
	}
}

// noteUnansweredLocked follows a create whose answer the proxy did not get.
func (w *world) noteUnansweredLocked(r *request) {
	if r == nil {
		return
	}
	if r.unanswered = true; r.refusal != nil {
		r.refusal.excuse = unheard
	}
}

// noteLookUpLocked follows a look for the pod of an earlier try, which the proxy makes before it judges a refusal.
func (w *world) noteLookUpLocked(name string, takes time.Duration) {
	for _, a := range w.accounts {
		for _, refused := range a.refusals {
			if refused.at >= w.now() && refused.request.name == name {
				if refused.at = max(refused.at, w.now()+takes); w.present[name] != nil {
					refused.excuse = repeated
				}
			}
		}
	}
}

// noteToldLocked follows news of the pod, as it was in that version, that has reached the proxy.
func (w *world) noteToldLocked(o *object, version int) {
	givenUp := w.accounts[o.task.index].inGap(o.deletedIn) // no real server would replay it after all
	if o.toldAt == 0 && !givenUp && o.verdictIn != 0 && o.verdictIn <= version && (o.deletedIn == 0 || version < o.deletedIn) {
		o.toldAt = w.now()
	}
}

// noteListLocked follows the answer to a request with this selector, which was made in that version.
func (w *world) noteListLocked(selector string, version int) {
	for _, a := range w.accounts {
		if a.selector == selector {
			for _, o := range a.objects {
				w.noteToldLocked(o, version)
			}
		}
	}
}

// noteEndOfLifeLocked forgets what the proxy has heard since its last save.
func (w *world) noteEndOfLifeLocked(savedAt time.Duration) {
	for _, a := range w.accounts {
		for _, refused := range a.refusals {
			if refused.at >= w.now() {
				refused.excuse = unheard
			}
		}
		for _, o := range a.objects {
			if o.toldAt >= savedAt {
				o.toldAt = 0
			}
			if o.request != nil && o.madeAt+longestWay >= savedAt {
				o.request.unanswered = true
			}
		}
		if a.exhaustedAt > savedAt {
			a.exhaustedAt = 0
		}
	}
}

func (w *world) observedSinceLocked(at time.Duration) bool {
	return w.settings.observing || w.settings.observedUntil != 0 && w.settings.observedUntil >= at
}

// refusedLocked is the count that rises when observe mode overrules a refusal.
func (w *world) refusedLocked(load *workload) int {
	if w.proxy != nil {
		for _, status := range w.proxy.server.Workloads() {
			if status.Name == load.name {
				return status.Refused
			}
		}
	}
	return 0
}
