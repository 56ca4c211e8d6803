package kube

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

// Name is this front's in an admission.Worker.
const Name = "kubernetes"

// A Snapshot is what the front keeps across a restart. Its JSON form is part of the state file.
type Snapshot struct {
	Watches []podwatch.Snapshot `json:"watches,omitzero"`
	// Owners are the objects that get each workload's Events.
	Owners     map[string]corev1.ObjectReference `json:"owners,omitempty"`
	Parking    *parking.Snapshot                 `json:"parking,omitempty"`
	ParkedJobs *parking.Snapshot                 `json:"parked_jobs,omitempty"`
}

// Snapshot must be taken before the core's: news may be replayed, but not skipped.
func (f *Front) Snapshot() (json.RawMessage, error) {
	snapshot := Snapshot{Watches: f.watchers.Snapshots(), Parking: f.lot.Snapshot(), ParkedJobs: f.jobLot.Snapshot()}
	f.events.mu.Lock()
	snapshot.Owners = maps.Clone(f.events.owners)
	f.events.mu.Unlock()
	return json.Marshal(snapshot)
}

// Restore follows the pods of an earlier process. Call it before the front serves.
func (f *Front) Restore(section json.RawMessage, starts []admission.RestoredStart) error {
	var snapshot Snapshot
	if err := json.Unmarshal(section, &snapshot); err != nil {
		return err
	}
	for workload, owner := range snapshot.Owners {
		if _, ok := f.core.Find(workload); ok {
			f.events.mu.Lock()
			f.events.owners[workload] = owner
			f.events.mu.Unlock()
		}
	}
	if snapshot.Parking != nil {
		f.lot.Restore(*snapshot.Parking)
	}
	if snapshot.ParkedJobs != nil {
		f.jobLot.Restore(*snapshot.ParkedJobs)
	}
	f.watchers.Restore(snapshot.Watches, starts, func(name string) []string {
		if workload, ok := f.core.Find(name); ok {
			return workload.Ended()
		}
		return nil
	})
	return nil
}
