package mesos

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// afterKill returns what the next proxy knows, if none of the work is saved but in the journal.
func (r *rig) afterKill(work func()) admission.Status {
	var notes []admission.Note
	r.core.SetJournal(func(note admission.Note) func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		notes = append(notes, note)
		return nil
	})
	work()
	next := newRig(r.t, r.codec, "", "leader")
	starts, err := next.core.Restore(admission.WithNotes(nil, notes))
	if err != nil || next.front.Restore(nil, starts[Name]) != nil {
		r.t.Fatal("cannot restore:", err)
	}
	return next.workload().Status()
}

func TestAKillLosesNoEnding(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		got := r.afterKill(func() {
			r.launch("worker", "a", 2, v1.TASK_FAILED)
			r.launch("worker", "a", 3, v1.TASK_FINISHED)
		})
		if got.Failed != 2 || got.Started != 3 {
			r.t.Errorf("after the kill: %+v", got)
		}
	})
}

func TestAnAcceptThatWasRepeatedBeforeAKillKeepsNoPlace(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		accept, _ := r.accept("worker", "a", 2)
		got := r.afterKill(func() {
			r.answerWith(http.StatusServiceUnavailable)
			r.call(accept)
			r.answerWith(http.StatusAccepted)
			r.call(accept)
		})
		if got.Starting != 0 { // there is no news of the tasks yet
			r.t.Errorf("after the kill: %+v", got)
		}
	})
}

func TestAnAcceptJustAfterItsStreamHasEndedIsGuarded(t *testing.T) {
	eachRig(t, "breaker.start_timeout = '30s'", func(r *rig) {
		r.hangUp()
		synctest.Wait()
		accept, _ := r.accept("worker", "a", 2)
		r.call(accept)
		r.call(accept)
		if s := r.workload().Status(); len(r.taken(scheduler.Call_ACCEPT)) != 1 || s.Admitted != 2 {
			r.t.Errorf("after %d sends: %+v", len(r.taken(scheduler.Call_ACCEPT)), s)
		}
		if time.Sleep(2 * lastCalls); len(r.front.listed()) > 0 {
			r.t.Error("the subscription is never forgotten")
		}
		if time.Sleep(r.workload().Policy().StartTimeout); r.workload().Status().Failed > 0 {
			r.t.Error("tasks of which there can be no news have failed")
		}
	})
}

func TestAnAcceptWaitsOnceForTheNotesOfAllItsTasks(t *testing.T) {
	const writeTakes = 400 * time.Millisecond
	eachRig(t, "", func(r *rig) {
		r.core.SetJournal(func(admission.Note) func() {
			written := time.Now().Add(writeTakes)
			return func() {
				if time.Sleep(time.Until(written)); len(r.taken(scheduler.Call_ACCEPT)) > 0 {
					r.t.Error("the ACCEPT was sent before its notes were written")
				}
			}
		})
		c, _ := r.accept("task", "a1", 20)
		if began := time.Now(); r.call(c) != http.StatusAccepted || time.Since(began) != writeTakes {
			r.t.Errorf("the ACCEPT was answered after %v, want 202 after %v", time.Since(began), writeTakes)
		}
	})
}
