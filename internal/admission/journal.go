package admission

import (
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
)

// A workload remembers so many workers that have ended, and for at least so long.
const maxEnded, endedFor = 1000, time.Minute

// A Note tells of a start whose worker is about to exist, or to be released, or whose create has
// been refused and charged. A snapshot may come too late for it.
type Note struct {
	Workload string  `json:"workload"`
	Profile  Profile `json:"profile"`
	// Number counts the workload's notes. A Snapshot includes those up to its Notes.
	Number int           `json:"number"`
	Start  StartSnapshot `json:"start"`
	// Ended says that the start is over instead.
	Ended bool `json:"ended,omitzero"`
}

// A Journal stores a note. It must not block; await does, until the note would outlast a kill.
type Journal func(Note) (await func())

// SetJournal must be called before the first start.
func (c *Core) SetJournal(journal Journal) { c.journal = journal }

// Foresee is SetWorker for a worker that is about to be asked for. It returns once a restart would
// look for that worker. A parked start is noted at its release instead.
func (s *Start) Foresee(worker Worker) {
	s.NoteWorker(worker)
	s.AwaitNote()
}

// NoteWorker is Foresee without the wait. Call AwaitNote once all of a batch are noted.
func (s *Start) NoteWorker(worker Worker) {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.named[s]
	s.worker = worker
	if s.nameLocked(); !known {
		s.noteLocked()
	}
}

// AwaitNote returns once a restart would know that a parked start has been released, or a create refused.
func (s *Start) AwaitNote() {
	s.workload.mu.Lock()
	await := s.awaitNote
	s.awaitNote = nil
	s.workload.mu.Unlock()
	if await != nil {
		await()
	}
}

func (s *Start) noteLocked() {
	if w := s.workload; w.core.journal != nil && w.named[s] {
		w.notes++
		s.awaitNote = w.core.journal(Note{Workload: w.name, Profile: w.profile, Number: w.notes, Start: s.snapshotLocked()})
	}
}

// An endedWorker has been counted. After a restart its front may hear of it again, and must not
// take it for one that was foreseen. Only the workload's lock keeps this in step with the counts.
type endedWorker struct {
	id string
	at time.Time
}

func (s *Start) noteEndLocked() {
	if w := s.workload; w.core.journal != nil && w.named[s] && s.worker.ID != "" {
		w.ended = append(w.ended[max(len(w.ended)+1-maxEnded, 0):], endedWorker{s.worker.ID, time.Now()})
	}
}

// Ended returns the IDs of the workers that have lately ended.
func (w *Workload) Ended() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.endedLocked()
}

func (w *Workload) endedLocked() (ids []string) {
	for _, ended := range w.ended {
		ids = append(ids, ended.id)
	}
	return ids
}

func (w *Workload) forgetEndedLocked(starts []StartSnapshot) {
	if slices.ContainsFunc(starts, func(s StartSnapshot) bool { return s.Worker.ID == "" }) {
		return
	}
	if w.ended = slices.DeleteFunc(w.ended, func(e endedWorker) bool { return time.Since(e.at) > endedFor }); len(w.ended) == 0 {
		w.ended = nil
	}
}

// WithNotes adds to the snapshots the starts that came too late for them.
func WithNotes(snapshots []Snapshot, notes []Note) []Snapshot {
	index, ends := map[string]int{}, map[startKey]breaker.TrialSnapshot{}
	for i, snapshot := range snapshots {
		index[snapshot.Name] = i
	}
	slices.SortStableFunc(notes, func(a, b Note) int { return a.Number - b.Number })
	for _, note := range notes {
		i, ok := index[note.Workload]
		if !ok {
			i, index[note.Workload] = len(snapshots), len(snapshots)
			snapshots = append(snapshots, Snapshot{Name: note.Workload, Profile: note.Profile, Breaker: newBreaker})
		}
		if note.Ended {
			snapshots[i].Notes, ends[note.Start.key()] = max(snapshots[i].Notes, note.Number), note.Start.Trial
			continue
		}
		if s := &snapshots[i]; note.Number > s.Notes {
			s.add(note)
		}
	}
	for i := range snapshots {
		snapshots[i].end(ends)
	}
	return snapshots
}

func (s *Snapshot) add(note Note) {
	if s.Notes = note.Number; note.Start.Worker.ID == "" && note.Start.Trial.Charged {
		s.Breaker.CountFailure(breaker.TrialSnapshot{})
	} else {
		s.Admitted, s.Starts = s.Admitted+1, append(s.Starts, note.Start)
	}
}
