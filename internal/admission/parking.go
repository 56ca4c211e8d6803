package admission

import (
	"container/list"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/limiter"
)

const (
	// parkingPause follows a parked create that failed, as the breaker does not hold those.
	parkingPause = 2 * time.Second
	// crowdedPause spaces the tries of a release that finds no room in the limiter's line.
	crowdedPause = 50 * time.Millisecond
	// impatienceMemory is how long a timeout that has ended a parked worker is taken to stand.
	impatienceMemory = 24 * time.Hour
)

// A lot is a workload's parked starts: workers that exist, and that their front keeps from
// starting. They have no trial yet. The workload's lock guards it.
type lot struct {
	line        list.List          // of *Start: the overdue, and then the rest in order of arrival
	templates   map[string]int     // in line
	emptied     context.CancelFunc // ends the goroutine that waits for their tokens
	closedUntil time.Time
	// impatientUntil follows a parked worker that its manager has given up.
	impatientUntil time.Time
}

// parking is a parked start's place in the lot.
type parking struct {
	place   *list.Element
	release func()
	unseen  bool
}

func (d *Demand) mayParkLocked() bool {
	w := d.workload
	if !w.parksLocked() || w.occupied[parkedSlot] >= w.policy.Limiter.MaxQueue || time.Now().Before(w.lot.closedUntil) {
		return false
	}
	status := w.breaker.StatusOf(d.template)
	return status.State != breaker.Exhausted && !status.AtCreate
}

func (d *Demand) parksLocked() bool { return d.parkable && d.mayParkLocked() }

func (w *Workload) parksLocked() bool {
	return w.policy.Park && !w.core.Observing() && !w.core.stopping.Load()
}

// AdoptParked returns the start of a worker that was found parked. Call its AwaitRelease.
func (w *Workload) AdoptParked(r Request) *Start {
	d := w.Demand(r.Template)
	d.hidesTimeout = r.HidesTimeout
	return d.newStart(nil)
}

// Parked says that the worker must be kept from starting.
func (s *Start) Parked() bool {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	return s.trial == nil && !s.over
}

// Over says that the start has ended.
func (s *Start) Over() bool {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	return s.over
}

// Obstacle is the strongest rule that keeps a parked start waiting now.
func (s *Start) Obstacle() *Refusal { return s.demand.refusal(nil) }

// AwaitRelease puts a worker that exists, and is parked, in line. release is called once it may
// start, unless it is reported gone or started first; it must not block. From due on, if that is
// set, a cool-down no longer holds it.
func (s *Start) AwaitRelease(due time.Time, release func()) {
	w := s.workload
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.trial != nil || s.over { // an earlier try made the worker, and this one was admitted
		w.outbox.post(release)
		return
	}
	w.core.MarkUnsaved() // for its front, which notes where it has parked
	s.demand.place = nil // its create is history
	s.parking.place, s.parking.release = w.lot.line.PushBack(s), release
	w.lot.templates[s.demand.template]++
	s.moveLocked(parkedSlot)
	s.takeProbesPlaceLocked()
	if !due.IsZero() {
		s.expectLocked(due, func() {
			s.hurryLocked()
			go func() { // it cannot wait behind a line of creates
				w.limiter.Borrow(w.releaseNext)
				w.outbox.serve()
			}()
		})
	}
	switch {
	case !w.parksLocked():
		s.releaseLocked()
	case w.lot.emptied == nil:
		var ctx context.Context
		ctx, w.lot.emptied = context.WithCancel(context.Background())
		go w.releaseInTurn(ctx)
	case w.lot.templates[s.demand.template] == 1, s.demand.task != "":
		w.limiter.Wake()
	}
}

// Hurry has a parked start go in spite of a cool-down.
func (s *Start) Hurry() {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	s.hurryLocked()
}

func (s *Start) hurryLocked() {
	if w := s.workload; s.parking.place != nil {
		s.demand.urgent = true
		w.lot.line.MoveToFront(s.parking.place)
		w.limiter.Wake()
	}
}

// hurryImpatientLocked follows a timeout that nothing had shown. Other workers may have the same.
func (w *Workload) hurryImpatientLocked() {
	w.lot.impatientUntil = time.Now().Add(impatienceMemory)
	for place := w.lot.line.Front(); place != nil; {
		s := place.Value.(*Start)
		if place = place.Next(); s.demand.hidesTimeout && !s.demand.urgent {
			s.hurryLocked()
		}
	}
}

func (w *Workload) favourNewestLocked(group string) {
	for place := w.lot.line.Back(); place != nil; place = place.Prev() {
		if place.Value.(*Start).group() == group {
			w.lot.line.MoveToFront(place)
			return
		}
	}
}

// StopParking releases every parked start, and parks no more.
func (c *Core) StopParking() {
	c.stopping.Store(true)
	c.review()
}

// reviewLot releases all at once, if the workload no longer parks.
func (w *Workload) reviewLot() {
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.parksLocked() && w.lot.line.Len() > 0 {
		w.lot.line.Front().Value.(*Start).releaseLocked()
	}
}

// releaseInTurn stands in the limiter's line for the whole lot, until that is empty.
func (w *Workload) releaseInTurn(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		err := w.limiter.Wait(ctx, w.releaseNext)
		w.outbox.serve()
		if pause := crowdedPause - time.Since(began); err != nil && pause > 0 {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

// releaseNext is the lot's limiter.Gate.
func (w *Workload) releaseNext() (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.nextParkedLocked()
	switch {
	case s == nil:
		return false, limiter.ErrStandAside
	case !w.fleetReadyLocked(false):
		return false, nil
	case !s.beginLocked():
		return false, limiter.ErrStandAside
	}
	w.chargeFleetLocked()
	s.releaseLocked()
	return true, nil
}

func (w *Workload) nextParkedLocked() *Start {
	if w.roomUnderCapsLocked() <= 0 {
		return nil
	}
	held := map[string]bool{}
	for place := w.lot.line.Front(); place != nil && len(held) < len(w.lot.templates); place = place.Next() {
		s := place.Value.(*Start)
		if d := s.demand; !held[d.template] {
			// Refused creates say nothing against a worker that exists.
			if d.urgent = d.urgent || w.breaker.StatusOf(d.template).OnlyAtCreate; d.passesBreakerLocked() {
				return s
			}
			if !d.sparedLocked() { // which says nothing of the next
				held[d.template] = true
			}
		}
	}
	return nil
}

// releaseLocked lets the worker start. If the breaker has not been asked, it is only told.
func (s *Start) releaseLocked() {
	w, p := s.workload, s.parking
	ctx, parkedAt := trace.ContextWithSpanContext(context.Background(), s.traced.parent), s.admittedAt
	if s.leaveLotLocked(); s.trial == nil {
		s.setTrial(w.breaker.Adopt(s.demand.template))
	}
	s.admittedAt, s.parkedFor, s.demand.place = time.Now(), time.Since(parkedAt), nil
	s.nameLocked()
	s.noteLocked()
	if s.applyLocked(Event{Phase: Accepted}); p.unseen {
		s.applyLocked(Event{Phase: Unseen})
	}
	w.admitted++
	w.outbox.post(func() {
		if p.release != nil {
			p.release()
		}
		w.announce(ctx, parkedAt, Ruling{Decision: Admitted, Count: 1, Released: true})
	})
}

func (s *Start) leaveLotLocked() {
	w, template := s.workload, s.demand.template
	if s.parking.place != nil {
		w.lot.line.Remove(s.parking.place)
		if w.lot.templates[template]--; w.lot.templates[template] == 0 {
			delete(w.lot.templates, template)
		}
	}
	if w.lot.line.Len() == 0 && w.lot.emptied != nil {
		w.lot.emptied()
		w.lot.emptied = nil
	}
	s.parking = parking{}
	s.enterLocked(noSlot)
}

// parkedLocked takes news of a parked start, and reports whether it is still one. Its end is no
// failed start, whoever brought that about.
func (s *Start) parkedLocked(e Event) bool {
	switch {
	case e.Phase == Gated, e.Phase == Unseen:
		s.parking.unseen = e.Phase == Unseen
	case e.Cause.AtCreate:
		s.workload.lot.closedUntil = time.Now().Add(parkingPause)
		fallthrough
	case e.Phase == Gone:
		if s.parking.place != nil && s.demand.hidesTimeout {
			s.workload.hurryImpatientLocked()
		}
		s.leaveLotLocked()
		delete(s.workload.turnover.unrefuted, s)
		s.over = e.Phase != Unanswered
	default: // someone else has released it
		s.releaseLocked()
		return false
	}
	return true
}
