package admission

import (
	"context"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// A Demand is a want for starts of one template, which may outlast any call. A front that
// cannot hold its caller sets it, and takes what is ready whenever it can use that.
type Demand struct {
	workload       *Workload
	template       string
	countsRefusals bool
	serial         bool
	hidesTimeout   bool

	// The workload's lock guards the rest.
	attempt
	recall      context.CancelCauseFunc // set if the want is that of a caller in line
	place       *blame.Place            // set while its create is one that dry runs could repeat
	parkable    bool                    // its front could park it
	urgent      bool                    // no cool-down holds it
	wanted      int
	refused     int // the part of wanted that has been counted so
	underReview int // failures whose replacements wait, as their node may be barred
	setAt       time.Time
	heirs       int    // the part of wanted that fills vacancies
	generation  int    // theirs
	kin         string // that the latest of those was found by
}

// Demand returns one that wants nothing yet.
func (w *Workload) Demand(template string) *Demand { return &Demand{workload: w, template: template} }

// Set says how many starts are wanted beyond those taken. Set it before each Take, and to 0 at the end.
func (d *Demand) Set(n int) {
	w := d.workload
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	if d.recall == nil { // a caller in line has asked once, however often it waits
		d.askedLocked(n - d.wanted)
		d.heirs = min(d.heirs, n)
	}
	d.wanted, d.refused, d.setAt = n, min(d.refused, n), time.Now()
	if n == 0 {
		delete(w.demands, d)
		return
	}
	w.demands[d] = true
	w.share.noteDemand()
}

// Take admits as many of the wanted starts as may go now. If some must wait it says why, and
// counts each of those as refused once. It waits for a fleet's store until 100 ms after Set at most.
func (d *Demand) Take() ([]*Start, *Refusal) {
	w := d.workload
	w.mu.Lock()
	n, observing := d.dueLocked(), w.core.Observing()
	w.mu.Unlock()
	var starts []*Start
	if observing {
		for range n {
			starts = append(starts, d.Adopt())
		}
		d.Set(0)
		return starts, nil
	}
	d.takeAnswers(context.Background(), n, d.gate(&starts, false))
	if len(starts) > 0 {
		w.rule(context.Background(), time.Now(), Ruling{Decision: Admitted, Count: len(starts)})
	}
	w.mu.Lock()
	newlyRefused := n - max(len(starts), d.refused)
	d.refused = n - len(starts)
	w.mu.Unlock()
	if len(starts) == n {
		return starts, nil
	}
	refusal := d.refusal(nil)
	if newlyRefused > 0 {
		w.rule(context.Background(), time.Now(), refusal.ruling(newlyRefused))
	}
	return starts, refusal
}

// Shut says that not even a probe may start, so that starts which have no worker yet should be withdrawn.
func (d *Demand) Shut() bool {
	state := d.workload.breaker.StatusOf(d.template).State
	return state != breaker.Closed && state != breaker.Recovering
}

func (d *Demand) dueLocked() int { return max(d.wanted-d.underReview, 0) }
