// Package history remembers what lately happened to each workload, for people to read.
package history

import (
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	maxRecords = 1000
	// evictionSample is how many records are compared to find one to drop.
	evictionSample = 16
)

// A Recorder is an [admission.Observer]. Its zero value is ready, and safe for concurrent use.
type Recorder struct {
	mu      sync.Mutex
	records map[string]*record
}

// Decided records a decision.
func (r *Recorder) Decided(ruling admission.Ruling) {
	r.update(ruling.Workload, func(rec *record) { rec.decided(ruling) })
}

// Judged records a failure, or that a node starts workers again.
func (r *Recorder) Judged(j admission.Judgement) {
	switch {
	case j.Verdict == breaker.Failed:
		r.update(j.Workload, func(rec *record) { rec.failed(j) })
	case (j.Verdict == breaker.Started || j.Verdict == breaker.TakenBack) && j.Node != "":
		r.update(j.Workload, func(rec *record) { rec.startedOn(j.Node) })
	}
}

// ResetInPause records a reset that the state does not show.
func (r *Recorder) ResetInPause(workload string) {
	r.Changed(workload, breaker.Change{From: breaker.Paused, To: breaker.Paused, Cause: "reset by request"})
}

// Changed records a change of state.
func (r *Recorder) Changed(workload string, change breaker.Change) {
	r.update(workload, func(rec *record) { rec.changed(change) })
}

// Forgotten drops all that is known of the workload.
func (r *Recorder) Forgotten(workload string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.records, workload)
}

// Read returns a copy of what is known of the workload, which may be nothing.
func (r *Recorder) Read(workload string) Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec, ok := r.records[workload]; ok {
		return rec.report()
	}
	return Report{}
}

// Outline is cheap enough to ask of every workload.
func (r *Recorder) Outline(workload string) Outline {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec, ok := r.records[workload]; ok {
		return rec.outline()
	}
	return Outline{}
}

func (r *Recorder) update(workload string, edit func(*record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rec, ok := r.records[workload]
	if !ok {
		if r.records == nil {
			r.records = map[string]*record{}
		}
		if len(r.records) == maxRecords {
			r.evictLocked()
		}
		rec = new(record)
		r.records[workload] = rec
	}
	rec.now = time.Now()
	edit(rec)
}

// evictLocked drops the dullest of a few records. Map order makes them a random sample.
func (r *Recorder) evictLocked() {
	var victim string
	var dullest *record
	seen := 0
	for workload, rec := range r.records {
		if dullest == nil || rec.dullerThan(dullest) {
			victim, dullest = workload, rec
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	delete(r.records, victim)
}
