package podwatch

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// Jobs are not watched, so these times say when one is taken to have no more pods coming.
const (
	// firstPodWait is how long a Job keeps a probe's place with no pod, as when a quota refuses those.
	firstPodWait = 30 * time.Second
	// nextPodWait outlasts the job controller's longest pause before a retry.
	nextPodWait = 11 * time.Minute
	// resumeWait is for a Job that another has suspended.
	resumeWait = time.Hour
	maxJobs    = 50_000
)

// An Origin is what a Job's pods count toward. Its JSON form is part of the state file.
type Origin struct {
	Workload string            `json:"workload"`
	Profile  admission.Profile `json:"profile"`
	Template string            `json:"template"`
}

// A StartMaker returns the start of a Job's pod, or nil if it can have none. admitted is the Job's own, if no pod has had that.
type StartMaker func(origin Origin, admitted *admission.Start, scope string, pod types.UID) *admission.Start

type followedJob struct {
	admitted *admission.Start // until a pod takes it
	origin   Origin
	live     int       // pods
	since    time.Time // of its release, or its last pod's end
	begun    bool
	// newest is when the server made the last of its pods that has been followed. A list has no order.
	newest, newestBeforeList time.Time
	unclaimed                bool // as a pod can be
}

// FollowJob follows the Job's pods from now on. admitted is nil for one that was not asked about.
// The Job must have been expected since before it could have had a pod.
func (l *ledger) FollowJob(uid types.UID, admitted *admission.Start, origin Origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if former := l.jobs[uid]; former != nil { // a sweep and a create have both found it
		former.report(admission.Gone)
	} else if admitted == nil && len(l.jobs) >= maxJobs {
		return
	}
	j := &followedJob{admitted: admitted, origin: origin, since: time.Now()}
	if l.jobs[uid] = j; l.blind {
		j.report(admission.Unseen)
	}
	l.deliverEarlyLocked(func(s sighting) bool { return s.job == uid })
}

// takeUpLocked follows a new pod of a Job, or returns nil. One that is over may have been counted, unless it is the newest.
func (l *ledger) takeUpLocked(j *followedJob, s sighting) *followed {
	newest := j.newest
	if s.birth.source == fromList {
		newest = j.newestBeforeList
	}
	if j.begun && (s.over && !s.birth.at.After(newest) || s.event.Phase == admission.Gone) || l.ended.has(s.uid) {
		return nil
	}
	start := l.startOf(j.origin, j.admitted, s.uid)
	if j.admitted, j.begun = nil, true; start == nil {
		return nil
	}
	l.pods[s.uid] = &followed{start: start, since: time.Now()}
	return l.pods[s.uid]
}

func (j *followedJob) report(phase admission.Phase) {
	if j.admitted != nil {
		j.admitted.Report(admission.Event{Phase: phase})
	}
}

func (l *ledger) reviewJobsLocked() {
	for uid, j := range l.jobs {
		switch idle := time.Since(j.since); {
		case j.live > 0, j.admitted != nil && j.admitted.Parked():
			j.since = time.Now()
		case idle >= resumeWait, idle >= nextPodWait && (j.begun || j.admitted != nil):
			j.report(admission.Gone)
			delete(l.jobs, uid)
		case idle >= firstPodWait && !l.blind:
			j.report(admission.Queued)
		}
	}
}

// withoutGrace is for a Job's pod whose pull has failed. Its node will not try again for 10 s,
// and by then a whole batch of Jobs would have been let through. A kubelet that only paces its pulls is no fault.
func withoutGrace(e admission.Event) admission.Event {
	if e.Phase == admission.Faltering && e.Cause.Reason == "ErrImagePull" && !strings.Contains(e.Cause.Text, "pull QPS exceeded") {
		e.Phase, e.RetriesFor = admission.Stuck, secondPullRetry
	}
	return e
}
