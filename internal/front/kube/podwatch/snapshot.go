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
	Scope           string `json:"scope"`
	ResourceVersion string `json:"resource_version"`
	// Ended are pods that no create which is under way has made.
	Ended []types.UID               `json:"ended,omitempty"`
	Jobs  map[types.UID]JobSnapshot `json:"jobs,omitempty"`
}

// A JobSnapshot is a Job that may have more pods.
type JobSnapshot struct {
	Origin

	Begun bool `json:"begun,omitzero"`
}

// Snapshots says how far each watch has come.
func (ws *Watchers) Snapshots() (all []Snapshot) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.byScope {
		snapshot := Snapshot{Scope: w.Name, ResourceVersion: w.Version(), Jobs: map[types.UID]JobSnapshot{}}
		w.mu.Lock()
		snapshot.Ended = slices.Clone(w.foreseen.ended)
		for uid, j := range w.jobs {
			snapshot.Jobs[uid] = JobSnapshot{j.origin, j.begun}
		}
		w.mu.Unlock()
		all = append(all, snapshot)
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Compare(a.Scope, b.Scope) })
	return all
}

// Restore follows the pods of an earlier process. Call it before any Expect.
func (ws *Watchers) Restore(snapshots []Snapshot, starts []admission.RestoredStart) {
	byScope := map[string]*Watcher{}
	watcherOf := func(scope string) *Watcher {
		if byScope[scope] == nil {
			namespace, selector, _ := strings.Cut(scope, "/")
			byScope[scope] = ws.newWatcher(Scope{namespace, selector})
			byScope[scope].lastBusy, byScope[scope].foreseen.found = time.Now(), map[types.UID]bool{}
		}
		return byScope[scope]
	}
	for _, saved := range snapshots {
		w := watcherOf(saved.Scope)
		w.loop.version.Store(&saved.ResourceVersion)
		w.loop.rewoundFrom.Store(&saved.ResourceVersion)
		w.foreseen.ended = saved.Ended
		for uid, j := range saved.Jobs {
			w.jobs[uid] = &followedJob{origin: j.Origin, begun: j.Begun, since: time.Now()}
		}
	}
	slices.SortStableFunc(starts, func(a, b admission.RestoredStart) int { return a.AdmittedAt.Compare(b.AdmittedAt) })
	for _, saved := range starts {
		watcherOf(saved.Worker.Scope).restore(saved)
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range byScope {
		if ws.startLocked(w); w.Version() != "" {
			w.begin() // its replay will miss no pod
		}
	}
}

func (w *Watcher) restore(saved admission.RestoredStart) {
	if uid := types.UID(saved.Worker.ID); uid != "" {
		if former := w.pods[uid]; former != nil { // it was released twice, as a kill came before the first patch
			former.start.Report(admission.Event{Phase: admission.Gone})
		}
		w.pods[uid] = &followed{start: saved.Start, version: load(&w.loop.rewoundFrom)}
		return
	}
	w.foreseen.starts = append(w.foreseen.starts, saved)
	// The news of its pod may have outrun the create's answer.
	if from := w.loop.resumeFrom(); from == "" || older(saved.Worker.After, from) {
		w.loop.version.Store(&saved.Worker.After)
	}
}
