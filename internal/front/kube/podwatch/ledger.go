package podwatch

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

const (
	// maxEarlySightings bounds the news that is kept for pods whose create is not yet answered.
	maxEarlySightings = 4096
	// maxUnseenPods bounds the pods that wait for a watch that is down, and may stay so.
	maxUnseenPods = 10_000
	// linger keeps a watch open between the probes of an outage.
	linger      = 2 * time.Minute
	blindLinger = time.Hour
)

// A sighting is all that is kept of one state of a pod.
type sighting struct {
	uid     types.UID
	job     types.UID // that made it, if one did
	version string
	event   admission.Event
	over    bool
	stalls  bool
	gated   bool
	pending bool // and perhaps long ago
	birth   birth
	log     logSource
}

func sight(pod *corev1.Pod, deleted, late bool) sighting {
	s := sighting{uid: pod.UID, version: pod.ResourceVersion, event: judgePod(pod, deleted, late), over: deleted || isOver(pod)}
	s.event.Node, s.event.Task = pod.Spec.NodeName, s.event.Phase > admission.Running && manager.IsTask(pod)
	if s.event.Cause.Reason != "" {
		s.event.Cause.Image = failingImage(pod)
	}
	s.stalls, s.log = stalls(pod, s.event), logSourceOf(pod, s.event)
	s.pending = late && !s.over && pod.Status.Phase == corev1.PodPending
	s.gated, s.birth = Gated(pod), birth{name: pod.Name, generateName: pod.GenerateName, at: pod.CreationTimestamp.Time}
	if owner := batch.Owner(pod); owner != nil {
		s.job, s.birth.jobName, s.event = owner.UID, owner.Name, withoutGrace(s.event)
	}
	return s
}

type followed struct {
	start   *admission.Start
	since   time.Time
	sighted time.Time // when the watch last told of it; zero if never
	version string    // older news of it has been heard, or overtaken by a list
	job     *followedJob
	stall   *stall
	pull    *blame.Cause // its last ErrImagePull
	// unclaimed says that it was foreseen, and that no answer has named it.
	unclaimed bool
	// hadRun is what an earlier process knew. A list may have told it, ahead of the news that is replayed.
	hadRun bool
}

// A ledger matches the news of one watch to the starts that the proxy admitted.
type ledger struct {
	startOf   func(origin Origin, admitted *admission.Start, pod types.UID) *admission.Start
	inspector *inspector

	mu        sync.Mutex
	pods      map[types.UID]*followed
	jobs      map[types.UID]*followedJob
	expecting int        // creates under way
	early     []sighting // of unknown pods, while expecting: news can outrun a create's answer
	sending   map[*admission.Start]admission.Worker
	foreseen  []foreseen // oldest first
	waiting   map[types.UID]sighting
	ended     ended
	names     names
	blind     bool
	lastBusy  time.Time
}

// Expected ends one expectation of Watchers.Expect.
func (l *ledger) Expected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expectedLocked()
}

func (l *ledger) expectedLocked() {
	l.lastBusy = time.Now()
	if l.expecting--; l.expecting == 0 {
		l.early = nil
	}
}

// Follow reports the pod's fate to start from now on. The pod must have been expected
// since before this state of it was read.
func (l *ledger) Follow(pod *corev1.Pod, start *admission.Start) {
	first := sight(pod, false, true)
	l.mu.Lock()
	defer l.mu.Unlock()
	former := l.pods[pod.UID]
	if former != nil && former.unclaimed || l.ended.has(pod.UID) && !Gated(pod) { // it repeats a create whose start has had the pod
		start.Report(admission.Event{Phase: admission.Gone})
		return
	}
	f := &followed{start: start, since: time.Now()}
	if former != nil { // a sweep and a create have both found it
		former.start.Report(admission.Event{Phase: admission.Gone})
	}
	l.pods[pod.UID] = f
	l.early = slices.DeleteFunc(l.early, func(s sighting) bool {
		if s.uid == pod.UID {
			f.sighted = f.since
			l.reportLocked(f, s)
		}
		return s.uid == pod.UID
	})
	if f.sighted.IsZero() {
		l.names.note(pod, true)
		l.reportLocked(f, first)
	}
	if l.blind {
		start.Report(admission.Event{Phase: admission.Unseen})
		if len(l.pods) > maxUnseenPods {
			l.giveUpOldLocked()
		}
	}
}

// giveUpOldLocked drops the oldest of a few pods, which spares a new probe. Map order makes
// them a random sample.
func (l *ledger) giveUpOldLocked() {
	var oldest types.UID
	tries := 16
	for uid, f := range l.pods {
		if oldest == "" || f.since.Before(l.pods[oldest].since) {
			oldest = uid
		}
		if tries--; tries == 0 {
			break
		}
	}
	f := l.pods[oldest]
	if l.dropLocked(oldest, f); f.job == nil { // a Job would take it up again
		delete(l.ended, uidKey(oldest)) // which is never cleared while the watch is down
	}
}

// StartOf returns nil unless the pod is followed.
func (l *ledger) StartOf(uid types.UID) *admission.Start {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.pods[uid]; f != nil {
		return f.start
	}
	return nil
}

// Record reports one state of a pod to its start. late says that it may have been so for a while.
func (l *ledger) Record(kind watch.EventType, pod *corev1.Pod, late bool) {
	s := sight(pod, kind == watch.Deleted, late)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.overtakenLocked(s) {
		return
	}
	if kind != watch.Added {
		s.birth.source = fromChange
	}
	l.names.note(pod, kind != watch.Deleted)
	l.recordLocked(s)
}

// recordListed is Record for a pod in a list.
func (l *ledger) recordListed(pod *corev1.Pod) {
	s := sight(pod, false, true)
	s.birth.source = fromList
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.names.note(pod, true); l.jobs[s.job] == nil && l.indexLocked(s) >= 0 {
		l.waitLocked(s)
	} else {
		l.recordLocked(s)
	}
}

// overtakenLocked is false for a list, which shows the present however old that is.
func (l *ledger) overtakenLocked(s sighting) bool {
	f := l.pods[s.uid]
	return f != nil && s.birth.source != fromList && (older(s.version, f.version) || f.hadRun && s.pending)
}

func (l *ledger) recordLocked(s sighting) {
	if l.findLocked(s); !l.overtakenLocked(s) && !l.deliverLocked(s) && l.expecting > 0 {
		l.early = append(l.early[max(len(l.early)+1-maxEarlySightings, 0):], s)
	}
}

func (l *ledger) deliverEarlyLocked(known func(sighting) bool) {
	l.early = slices.DeleteFunc(l.early, func(s sighting) bool {
		return known(s) && (l.overtakenLocked(s) || l.deliverLocked(s) || l.ended.has(s.uid))
	})
}

// deliverLocked reports whether the pod, or its Job, is known.
func (l *ledger) deliverLocked(s sighting) bool {
	f, j := l.pods[s.uid], l.jobs[s.job]
	if f == nil && j != nil {
		f = l.takeUpLocked(j, s)
	}
	if f != nil && j != nil && f.job == nil {
		f.job, j.live, j.begun = j, j.live+1, true
		if s.birth.at.After(j.newest) {
			j.newest = s.birth.at
		}
	}
	if f != nil {
		f.sighted, f.version = time.Now(), s.version
		l.reportLocked(f, s)
	}
	return f != nil || j != nil
}

func (l *ledger) reportLocked(f *followed, s sighting) {
	if f.start.Report(f.withStall(f.withPullError(s))); s.log != (logSource{}) {
		l.inspector.fetchLog(f.start, s.log)
	}
	if s.over || s.event.Phase == admission.Gone || f.start.Unfollowed() {
		l.dropLocked(s.uid, f)
	}
}

func (l *ledger) dropLocked(uid types.UID, f *followed) {
	f.start.Report(admission.Event{Phase: admission.Gone})
	delete(l.pods, uid)
	l.ended.add(uid)
	if l.lastBusy = time.Now(); f.job != nil {
		f.job.live, f.job.since = f.job.live-1, l.lastBusy
	}
}

func (l *ledger) beginList() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.names.lists++
	for _, j := range l.jobs {
		j.newestBeforeList = j.newest
	}
	return time.Now()
}

// endList returns the pods that a list begun at the given time should have shown.
func (l *ledger) endList(began time.Time) (missing []types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.names.endList()
	for uid, f := range l.pods {
		if f.since.Before(began) && f.sighted.Before(began) {
			missing = append(missing, uid)
		}
	}
	return missing
}

// awaits says that a replay could yet tell of a pod that a list has not shown: one that is missing
// or newer than the list's beginning, one that is foreseen or being created, or a Job's.
func (l *ledger) awaits(missing []types.UID, began time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.foreseen)+l.expecting+len(l.jobs) > 0 {
		return true
	}
	for _, f := range l.pods {
		if !f.since.Before(began) {
			return true
		}
	}
	return slices.ContainsFunc(missing, func(uid types.UID) bool { return l.pods[uid] != nil })
}

// caughtUp follows a list with this version, and its replay. That may have fallen short of the
// end of a pod that it has brought, so missesPod will ask for another list unless there is more news.
func (l *ledger) caughtUp(missing []types.UID, version string, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endWaitLocked()
	for _, f := range l.pods {
		if !f.since.Before(began) && older(f.version, version) {
			f.sighted = time.Time{}
		}
	}
	for _, uid := range missing {
		if f := l.pods[uid]; f != nil {
			l.dropLocked(uid, f)
		}
	}
}

// missesPod reports whether the watch has said nothing of a pod followed before the
// given time. It was deleted before the list, or admission took its label away.
func (l *ledger) missesPod(before time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.pods {
		if f.sighted.IsZero() && f.since.Before(before) {
			return true
		}
	}
	return false
}

// setBlind says whether the watch is down, and reports whether that is a change.
func (l *ledger) setBlind(blind bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.blind != blind
	l.blind = blind
	if changed {
		l.lastBusy = time.Now()
	}
	if blind {
		for _, f := range l.pods {
			f.start.Report(admission.Event{Phase: admission.Unseen})
		}
	}
	for _, j := range l.jobs {
		if blind {
			j.report(admission.Unseen)
		} else if changed {
			j.report(admission.Gated) // which says only that it is seen
		}
	}
	return changed
}

// endIfIdle reports whether nothing has needed the watch for a while. Pods that it cannot
// see are then given up, as nothing else would ever drop them.
func (l *ledger) endIfIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reviewJobsLocked()
	quiet := time.Since(l.lastBusy)
	idle := l.expecting == 0 && (len(l.pods)+len(l.jobs)+len(l.foreseen) == 0 && quiet >= linger || l.blind && quiet >= blindLinger)
	if idle {
		for uid, f := range l.pods {
			l.dropLocked(uid, f)
		}
		for _, j := range l.jobs {
			j.report(admission.Gone)
		}
		l.forgetForeseenLocked(time.Now())
	}
	return idle
}

func (l *ledger) expect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expecting++
}
