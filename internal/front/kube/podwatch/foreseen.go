package podwatch

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const (
	// storedWithin outlasts the 34 s after which an API server gives a create up.
	storedWithin = time.Minute
	// clockSlack allows for a server's clock, which cuts a pod's age to seconds.
	clockSlack = 2 * time.Second
	// maxForeseen bounds the unanswered creates whose pods one watch looks for.
	maxForeseen = 1000
)

// Clue stands for what a create says of its pod's name, or of the name of that pod's Job.
func Clue(kind Kind, name, generateName string) string {
	if name != "" {
		generateName = ""
	}
	sum := sha256.Sum256([]byte(kind.Resource() + "/" + name + "/" + generateName))
	return hex.EncodeToString(sum[:8])
}

// A birth is what a sighting tells of the create that made its pod.
type birth struct {
	name, generateName, jobName string
	at                          time.Time // on the server's clock
	source                      source
}

// A source says how a sighting came.
type source uint8

const (
	fromAdded source = iota
	fromChange
	fromList
)

func (b birth) clues() []string {
	if b.jobName != "" {
		return []string{Clue(Pod, b.name, ""), Clue(Job, b.jobName, "")}
	}
	return []string{Clue(Pod, b.name, ""), Clue(Pod, "", b.generateName)}
}

// A foreseen create has had no answer: the server gave none, or an earlier process did not live to
// store it. A pod bears no mark of the proxy, so each takes the first new one that fits its clue.
type foreseen struct {
	start  *admission.Start
	worker admission.Worker
	origin Origin
	sentAt time.Time
}

func mayHaveMade(worker admission.Worker, clues []string, s sighting) bool {
	return slices.Contains(clues, worker.Clue) && (worker.After == "" || older(worker.After, s.version))
}

// indexLocked is that of the foreseen create which an unknown pod fits, or -1. Unless the watch has just
// added the pod, only its age says that it is new.
func (l *ledger) indexLocked(s sighting) int {
	if j := l.jobs[s.job]; len(l.foreseen) == 0 || l.pods[s.uid] != nil || s.gated || l.ended.has(s.uid) || j != nil && (j.admitted != nil || j.begun) {
		return -1
	}
	clues := s.birth.clues()
	return slices.IndexFunc(l.foreseen, func(f foreseen) bool {
		return mayHaveMade(f.worker, clues, s) && (s.birth.source == fromAdded || s.birth.at.After(f.sentAt.Add(-clockSlack)))
	})
}

// Sending keeps the pod of a create that is under way from those that are foreseen. Call Settled afterwards.
func (l *ledger) Sending(start *admission.Start, worker admission.Worker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sending[start] = worker
}

// Foresee has the start follow the pod of its create, which has had no answer, if that turns up.
func (l *ledger) Foresee(start *admission.Start, origin Origin, sentAt time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.foreseen) >= maxForeseen {
		l.foreseen[0].start.Report(admission.Event{Phase: admission.Gone})
		l.foreseen = slices.Delete(l.foreseen, 0, 1)
	}
	l.foreseen = append(l.foreseen, foreseen{start, l.sending[start], origin, sentAt})
}

// Settled ends a Sending, and its expectation.
func (l *ledger) Settled(start *admission.Start) {
	l.mu.Lock()
	defer l.mu.Unlock()
	clue := l.sending[start].Clue
	delete(l.sending, start)
	if slices.ContainsFunc(l.foreseen, func(f foreseen) bool { return f.worker.Clue == clue }) {
		for _, s := range slices.Clone(l.early) {
			l.findLocked(s)
		}
	}
	l.expectedLocked()
}

// findLocked follows an unknown pod if it was foreseen, and gives it the news that has been kept.
func (l *ledger) findLocked(s sighting) {
	i := l.indexLocked(s)
	if i < 0 {
		return
	}
	j, clues := l.jobs[s.job], s.birth.clues()
	for _, worker := range l.sending {
		if j == nil && mayHaveMade(worker, clues, s) { // its answer will tell
			return
		}
	}
	f := l.foreseen[i]
	l.foreseen = slices.Delete(l.foreseen, i, i+1)
	f.start.SetWorker(admission.Worker{Front: f.worker.Front, Scope: f.worker.Scope, ID: string(s.uid)})
	l.pods[s.uid] = &followed{start: f.start, since: time.Now(), unclaimed: true}
	if s.job != "" && j == nil && f.worker.Clue != clues[0] {
		j = &followedJob{origin: f.origin, since: time.Now(), unclaimed: true}
		l.jobs[s.job] = j
	}
	l.deliverEarlyLocked(func(early sighting) bool { return early.uid == s.uid || j != nil && early.job == s.job })
}

// Claim is for a create with no answer, whose look-up has found a pod or a Job. It is free unless
// the answer to another has named it.
func (l *ledger) Claim(uid types.UID) (free, followed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.pods[uid]; f != nil {
		free, f.unclaimed = f.unclaimed, false
		return free, true
	}
	if j := l.jobs[uid]; j != nil {
		free, j.unclaimed = j.unclaimed, false
		return free, true
	}
	return true, false
}

// waitLocked keeps a listed pod that fits a foreseen create. A replay comes first, as it tells of new pods in order.
func (l *ledger) waitLocked(s sighting) {
	if l.waiting == nil {
		l.waiting = map[types.UID]sighting{}
	}
	if len(l.waiting) < maxEarlySightings {
		l.waiting[s.uid] = s
	}
}

func (l *ledger) endWaitLocked() {
	for _, s := range slices.SortedFunc(maps.Values(l.waiting), func(a, b sighting) int { return a.birth.at.Compare(b.birth.at) }) {
		if f := l.pods[s.uid]; f == nil || older(f.version, s.version) {
			l.recordLocked(s)
		}
	}
	l.waiting = nil
}

// heardUntil ends the creates that would have had a pod by then.
func (w *Watcher) heardUntil(at time.Time) {
	wait := storedWithin
	if w.Scope().Selector == batch.NameLabel { // a quota may hold up a Job's first pod
		wait = nextPodWait
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetForeseenLocked(at.Add(-wait))
}

func (l *ledger) forgetForeseenLocked(sentBy time.Time) {
	oldest := time.Now()
	l.foreseen = slices.DeleteFunc(l.foreseen, func(f foreseen) bool {
		over := !f.sentAt.After(sentBy)
		if over {
			f.start.Report(admission.Event{Phase: admission.Gone})
		} else if f.sentAt.Before(oldest) {
			oldest = f.sentAt
		}
		return over
	})
	if len(l.foreseen) == 0 {
		l.foreseen = nil
	}
	l.ended.forgetBefore(oldest.Add(-endedFor))
}

// older is false if either version is unknown.
func older(version, than string) bool {
	if version == "" || than == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
