package scheduler

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// Name is this front's in an admission.Worker.
const Name = "yarn"

// workerID is the format of a containerID in an admission.Worker.
const workerID = "%d_%d"

// A snapshot is what the front keeps across a restart. Its JSON form is part of the state file.
//
// A master is asked to repeat its demand after a restart in any case, so a snapshot that
// is a little old starves nobody. It is what tells a lifetime total from real demand, keeps
// each size's request id, and lets the proxy lift its own bans.
type snapshot struct {
	Attempts []attemptSnapshot `json:"attempts,omitzero"`
}

// An attemptSnapshot is one application's part of a snapshot.
type attemptSnapshot struct {
	ClusterTime int64             `json:"cluster_time"`
	Application int64             `json:"application"`
	Attempt     int64             `json:"attempt"`
	Rows        []requestSnapshot `json:"rows,omitzero"`
	Bans        []ban             `json:"bans,omitzero"`
	// Untouched says that the proxy has only observed, and so holds none of the demand.
	Untouched bool    `json:"untouched,omitzero"`
	Handler   handler `json:"handler,omitzero"`
}

// A requestSnapshot is the demand for one kind of container.
type requestSnapshot struct {
	// Ask is a ResourceRequestProto, or if Placed a SchedulingRequestProto, with the request id that the server sees.
	Ask       []byte `json:"ask"`
	Placed    bool   `json:"placed,omitzero"`
	RequestID int64  `json:"request_id"`
	Told      int    `json:"told"`
	Delivered int    `json:"delivered"`
	Wanted    int    `json:"wanted"`
	Doubted   int    `json:"doubted"`
}

// Snapshot does not wait for calls that are under way.
func (f *Front) Snapshot() (json.RawMessage, error) {
	var all snapshot
	f.mu.Lock()
	for _, a := range f.attempts {
		if saved := a.saved.Load(); saved != nil {
			all.Attempts = append(all.Attempts, *saved)
		}
	}
	f.mu.Unlock()
	slices.SortFunc(all.Attempts, func(a, b attemptSnapshot) int { return cmp.Compare(a.Application, b.Application) })
	return json.Marshal(all)
}

// save renews the attempt's snapshot, and reports whether it has changed.
func (a *attempt) save() bool {
	var saved *attemptSnapshot
	if !a.closed {
		saved = &attemptSnapshot{ClusterTime: a.id.application.clusterTime, Application: a.id.application.number, Attempt: a.id.number}
		saved.Untouched, saved.Handler = a.untouched, a.requests.handler
		for _, r := range slices.SortedFunc(maps.Keys(a.requests.memorable), compareRequests) {
			saved.Rows = append(saved.Rows, requestSnapshot{r.ask, r.kind.placed(), r.kind.requestID, r.told, r.delivered, r.wanted, r.doubted})
		}
		saved.Bans = slices.SortedFunc(maps.Values(a.blacklist.bans), func(a, b ban) int { return slices.Compare(a.Names, b.Names) })
	}
	changed := !reflect.DeepEqual(a.saved.Swap(saved), saved)
	if changed {
		a.options.Core.MarkUnsaved()
	}
	return changed
}

// Restore takes up the applications of an earlier process. Call it before the front serves.
func (f *Front) Restore(section json.RawMessage, starts []admission.RestoredStart) error {
	var all snapshot
	if err := json.Unmarshal(section, &all); err != nil {
		return err
	}
	byScope := map[string]*attempt{}
	for _, saved := range all.Attempts {
		id := attemptID{applicationID{saved.ClusterTime, saved.Application}, saved.Attempt}
		workload, err := f.options.Core.Workload(id.workload(), f.options.Profile)
		if err != nil {
			continue // there is no room for it
		}
		a := f.attempt(id, workload)
		if a == nil {
			continue
		}
		a.restore(saved)
		a.save()
		byScope[a.id.String()] = a
	}
	for _, saved := range starts {
		var id containerID
		_, err := fmt.Sscanf(saved.Worker.ID, workerID, &id.attempt, &id.number)
		if a := byScope[saved.Worker.Scope]; a != nil && err == nil {
			a.workers.restore(id, saved)
		} else {
			end(saved.Start)
		}
	}
	return nil
}

func (a *attempt) restore(saved attemptSnapshot) {
	a.untouched, a.requests.handler = saved.Untouched, saved.Handler
	for _, request := range saved.Rows {
		a.requests.restore(request)
	}
	for _, b := range saved.Bans {
		node := nodeID{b.Host, b.Port}
		a.blacklist.bans[node] = b
		a.workload.RestoreBan(node.String(), b.Until)
	}
}

func (t *requestTable) restore(saved requestSnapshot) {
	ask, err := wire.Parse(saved.Ask)
	k := readKind(ask)
	if saved.Placed {
		k = readPlacementKind(ask)
	}
	r := &containerRequest{
		kind: k, slot: k.slot, demand: t.workload.Demand(k.template()), ask: ask, atServer: unknown, sending: unknown, accepted: true, repeating: true,
		told: saved.Told, delivered: saved.Delivered, wanted: saved.Wanted, doubted: saved.Doubted, wantedAt: time.Now(),
		batched: saved.Placed && t.handler == batching,
	}
	r.kind.requestID = saved.RequestID
	if err == nil && len(ask) > 0 && min(r.told, r.delivered, r.wanted, r.doubted) >= 0 {
		t.byKind[r.kind], t.bySlot[r.slot], t.active[r], t.memorable[r] = r, r, true, true
	}
}

// restore follows a container again. From the next reply on it is outside the caps: the news
// of its end may have passed just before the restart, and would never come again.
func (ws *workers) restore(id containerID, saved admission.RestoredStart) {
	w := &worker{node: parseNodeID(saved.Node), request: &containerRequest{}, start: saved.Start, restored: true}
	w.grantedAt, w.launchedAfter = saved.PlacedSince, saved.PlacedSince
	ws.forget(id)
	ws.live[id] = w
	ws.young = append(ws.young, w)
}
