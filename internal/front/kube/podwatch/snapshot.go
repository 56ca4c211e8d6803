package podwatch

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// A Snapshot lets a watch replay what happened while the proxy was down, which shows even
// the pods that failed and were deleted. Its JSON form is part of the state file.
type Snapshot struct {
	Scope           string                    `json:"scope"`
	ResourceVersion string                    `json:"resource_version"`
	Jobs            map[types.UID]JobSnapshot `json:"jobs,omitempty"`
}

// A JobSnapshot is a Job that may have more pods.
type JobSnapshot struct {
	Origin

	Begun  bool      `json:"begun,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// Snapshots says how far each watch has come.
func (ws *Watchers) Snapshots() (all []Snapshot) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byScope {
		snapshot := Snapshot{Scope: w.Name, ResourceVersion: w.Version(), Jobs: map[types.UID]JobSnapshot{}}
		w.mu.Lock()
		for uid, j := range w.jobs {
			snapshot.Jobs[uid] = JobSnapshot{j.origin, j.begun, j.newest}
		}
		w.mu.Unlock()
		all = append(all, snapshot)
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Compare(a.Scope, b.Scope) })
	return all
}

// Restore follows the pods of an earlier process. Call it before any Expect. endedIn returns
// the pods that a workload has lately counted.
func (ws *Watchers) Restore(snapshots []Snapshot, starts []admission.RestoredStart, endedIn func(workload string) []string) {
	byScope := map[string]*Watcher{}
	watcherOf := func(scope string) *Watcher {
		if byScope[scope] == nil {
			namespace, selector, _ := strings.Cut(scope, "/")
			byScope[scope] = ws.newWatcher(Scope{namespace, selector})
			byScope[scope].lastBusy = time.Now()
		}
		return byScope[scope]
	}
	for _, saved := range snapshots {
		w := watcherOf(saved.Scope)
		w.loop.version.Store(&saved.ResourceVersion)
		w.loop.rewoundFrom.Store(&saved.ResourceVersion)
		for uid, j := range saved.Jobs {
			if j.Begun && j.Newest.IsZero() { // any of its pods may have been counted
				j.Newest = time.Now()
			}
			w.jobs[uid] = &followedJob{origin: j.Origin, begun: j.Begun, newest: j.Newest, since: time.Now()}
		}
	}
	slices.SortStableFunc(starts, func(a, b admission.RestoredStart) int { return a.AdmittedAt.Compare(b.AdmittedAt) })
	for _, saved := range starts {
		watcherOf(saved.Worker.Scope).restore(saved)
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range byScope {
		w.recallEnded(endedIn)
		if ws.startLocked(w); w.Version() != "" {
			w.begin() // its replay will miss no pod
		}
	}
}

func (w *Watcher) recallEnded(endedIn func(workload string) []string) {
	workloads := map[string]bool{}
	for _, f := range w.foreseen {
		workloads[f.origin.Workload] = true
	}
	for _, j := range w.jobs {
		workloads[j.origin.Workload] = true
	}
	for workload := range workloads {
		for _, uid := range endedIn(workload) {
			w.ended.add(types.UID(uid))
		}
	}
}

func (w *Watcher) restore(saved admission.RestoredStart) {
	if uid := types.UID(saved.Worker.ID); uid != "" {
		if former := w.pods[uid]; former != nil { // it was released twice, as a kill came before the first patch
			former.start.Report(admission.Event{Phase: admission.Gone})
		}
		w.pods[uid] = &followed{start: saved.Start, version: load(&w.loop.rewoundFrom), hadRun: !saved.RunningSince.IsZero()}
		return
	}
	w.foreseen = append(w.foreseen, foreseen{saved.Start, saved.Worker, Origin{saved.Workload, saved.Profile, saved.Trial.Variant}, saved.AdmittedAt})
	// The news of its pod may have outrun the create's answer.
	if from := w.loop.resumeFrom(); from == "" || older(saved.Worker.After, from) {
		w.loop.version.Store(&saved.Worker.After)
	}
}
