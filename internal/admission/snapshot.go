package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
)

// A Worker is how a front finds a start's worker again after a restart of the proxy.
// Only that front reads the rest.
type Worker struct {
	Front string `json:"front"`
	Scope string `json:"scope"`
	// ID is "" for a worker that has been asked for, and may not exist. Clue then tells it
	// from others, among those that appear later than After.
	ID    string `json:"id"`
	Clue  string `json:"clue,omitzero"`
	After string `json:"after,omitzero"`
}

// A Snapshot is what a workload keeps across a restart. Its JSON form is part of the state file.
type Snapshot struct {
	Name      string           `json:"name"`
	Profile   Profile          `json:"profile"`
	Admitted  int              `json:"admitted"`
	Refused   int              `json:"refused"`
	Collapsed int              `json:"collapsed"`
	Abandoned int              `json:"abandoned,omitzero"`
	Notes     int              `json:"notes,omitzero"`
	Breaker   breaker.Snapshot `json:"breaker"`
	Starts    []StartSnapshot  `json:"starts,omitzero"`
	Ended     []string         `json:"ended,omitzero"`
}

// A StartSnapshot is a start whose worker still exists.
type StartSnapshot struct {
	Worker       Worker                `json:"worker"`
	Node         string                `json:"node,omitzero"`
	AdmittedAt   time.Time             `json:"admitted_at"`
	PlacedSince  time.Time             `json:"placed_since,omitzero"`
	RunningSince time.Time             `json:"running_since,omitzero"`
	Traceparent  string                `json:"traceparent,omitzero"`
	Trial        breaker.TrialSnapshot `json:"trial"`
}

// A RestoredStart is for the front that named its worker, which must report on it again.
type RestoredStart struct {
	StartSnapshot
	Start    *Start
	Workload string
	Profile  Profile
}

// SetWorker has the start kept in snapshots, until it is over or is given the zero Worker.
func (s *Start) SetWorker(worker Worker) {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	s.worker = worker
	s.nameLocked()
}

// nameLocked leaves out a parked start, which its front finds again with no snapshot.
func (s *Start) nameLocked() {
	if s.worker == (Worker{}) {
		s.strikeOffLocked()
	} else if s.trial != nil && !s.over && s.overruled == "" {
		s.enrolLocked()
		s.workload.core.MarkUnsaved()
	}
}

// Unsaved yields a value when there has been a change that a restart must not lose.
func (c *Core) Unsaved() <-chan struct{} { return c.unsaved }

// MarkUnsaved notes such a change. It never blocks.
func (c *Core) MarkUnsaved() {
	select {
	case c.unsaved <- struct{}{}:
	default:
	}
}

// Snapshots describes every workload. Each one's counts agree with its starts, so that no
// start is counted again after Restore.
func (c *Core) Snapshots() []Snapshot {
	workloads := c.sorted()
	snapshots := make([]Snapshot, len(workloads))
	for i, w := range workloads {
		snapshots[i] = w.snapshot()
		slices.SortFunc(snapshots[i].Starts, func(a, b StartSnapshot) int {
			return cmp.Or(a.AdmittedAt.Compare(b.AdmittedAt), cmp.Compare(a.Worker.ID, b.Worker.ID))
		})
	}
	return snapshots
}

func (w *Workload) snapshot() Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	snapshot := Snapshot{
		Name: w.name, Profile: w.profile, Admitted: w.admitted, Refused: w.refused, Collapsed: w.collapsed,
		Abandoned: w.abandoned, Notes: w.notes, Breaker: w.breaker.Snapshot(),
	}
	snapshot.Starts = slices.Grow(snapshot.Starts, len(w.named))
	for s := range w.named {
		if saved := s.snapshotLocked(); s.underReview && !saved.Trial.Failed {
			snapshot.Breaker.CountFailure(saved.Trial) // it is charged whoever is blamed, and no news would tell of it again
		} else {
			snapshot.Starts = append(snapshot.Starts, saved)
		}
	}
	w.forgetEndedLocked(snapshot.Starts)
	snapshot.Ended = w.endedLocked()
	return snapshot
}

func (s *Start) snapshotLocked() StartSnapshot {
	return StartSnapshot{
		Worker: s.worker, Node: s.placement.Node, AdmittedAt: s.admittedAt, PlacedSince: s.placement.PlacedAt, RunningSince: s.runningSince,
		Traceparent: s.traced.traceparent(), Trial: s.trial.Snapshot(),
	}
}

func (t *tracing) traceparent() string {
	if t == untraced {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), t.parent), carrier)
	return carrier.Get("traceparent")
}

// Restore fills a new core, and returns the starts by the front that named them. After
// an error the core is as it was.
func (c *Core) Restore(snapshots []Snapshot) (map[string][]RestoredStart, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	workloads := make([]*Workload, len(snapshots))
	for i, snapshot := range snapshots {
		var err error
		if workloads[i], err = newWorkload(c, snapshot.Name, snapshot.Profile, snapshot.Breaker); err != nil {
			return nil, fmt.Errorf("workload %q: %w", snapshot.Name, err)
		}
	}
	starts := roomForStarts(snapshots)
	for i, w := range workloads {
		c.addLocked(w)
		w.admitted, w.refused, w.collapsed = snapshots[i].Admitted, snapshots[i].Refused, snapshots[i].Collapsed
		w.abandoned, w.notes = snapshots[i].Abandoned, snapshots[i].Notes
		for _, id := range snapshots[i].Ended {
			w.ended = append(w.ended, endedWorker{id, time.Now()})
		}
		for _, saved := range snapshots[i].Starts {
			starts[saved.Worker.Front] = append(starts[saved.Worker.Front], RestoredStart{saved, w.restoreStart(saved), w.name, w.profile})
		}
	}
	return starts, nil
}

// roomForStarts spares a large state the copies that growing slices would leave behind.
func roomForStarts(snapshots []Snapshot) map[string][]RestoredStart {
	counts, starts := map[string]int{}, map[string][]RestoredStart{}
	for _, snapshot := range snapshots {
		for _, saved := range snapshot.Starts {
			counts[saved.Worker.Front]++
		}
	}
	for front, count := range counts {
		starts[front] = make([]RestoredStart, 0, count)
	}
	return starts
}

func (w *Workload) restoreStart(saved StartSnapshot) *Start {
	w.mu.Lock()
	defer w.mu.Unlock()
	traced := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": saved.Traceparent})
	exists := saved.Worker.ID != "" // or it must take no place from one that does
	saved.Trial.Probe = saved.Trial.Probe && exists
	s := w.Demand(saved.Trial.Variant).newStart(w.breaker.RestoreTrial(saved.Trial))
	s.worker, s.admittedAt, s.runningSince, s.traced = saved.Worker, saved.AdmittedAt, saved.RunningSince, tracedUnder(trace.SpanContextFromContext(traced), nil)
	if s.placement.Node, s.placement.PlacedAt = saved.Node, saved.PlacedSince; saved.Node != "" {
		s.placement.PlacedAt = cmp.Or(saved.PlacedSince, saved.RunningSince, time.Now())
		w.nodes.Place(&s.placement)
		w.nodes.See(saved.Node)
	}
	w.named[s] = true
	w.core.roll.count.Add(1)
	if !s.runningSince.IsZero() {
		s.moveLocked(runningSlot)
	} else if exists {
		s.moveLocked(startingSlot)
	}
	return s
}
