package scheduler

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// saveNow returns a kill that leaves the next proxy this save, and the journal from now on.
func (f *fixture) saveNow() (kill func()) {
	var notes []admission.Note
	f.core.SetJournal(func(note admission.Note) func() {
		notes = append(notes, note)
		return nil
	})
	workloads := f.core.Snapshots()
	front, err := f.front.Snapshot()
	f.check(err == nil)
	return func() {
		f.restartProxy()
		starts, err := f.core.Restore(admission.WithNotes(workloads, notes))
		f.check(err == nil && f.front.Restore(front, starts[Name]) == nil)
	}
}

func TestKillsInARowLoseNoReply(t *testing.T) {
	for beats := 1; beats <= 2; beats++ {
		t.Run(fmt.Sprint("the second after ", beats), func(t *testing.T) {
			inBubble(t, withNotes, func(f *fixture) {
				f.run(3)
				f.master.want(8, small)
				f.run(1)
				f.dropNextReply = true // which has the grants
				f.run(1)
				f.restartWithState()
				f.run(1)
				f.dropNextReply = beats == 2
				f.run(beats - 1)
				f.restartWithState()
				f.run(10)
				f.check(len(f.master.workers) == 8 && f.cluster.granted == 8)
			})
		})
	}
}

func TestRegistrationWhoseAnswerIsLostMayBeRepeated(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.run(3)
		f.cluster.failOver()
		f.cluster.dropNextReply = true
		f.master.register()
		f.master.exceptions = nil
		f.master.register()
		f.master.want(8, small)
		f.run(5)
		f.check(len(f.master.exceptions) == 0 && len(f.master.workers) == 8)
	})
}

func TestAskThatWasMetAfterTheLastSaveIsNotSentAgain(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.master.want(8, small)
		f.run(1)
		kill := f.saveNow()
		f.run(2)
		kill()
		f.run(10)
		f.check(f.cluster.granted == 8)
	})
}

func TestAKillLosesNoFailure(t *testing.T) {
	for saved := 1; saved <= 4; saved++ {
		for killed := saved; killed <= 4; killed++ {
			t.Run(fmt.Sprintf("saved after %d, killed after %d", saved, killed), func(t *testing.T) {
				inBubble(t, withNotes, func(f *fixture) {
					f.master.idle, f.cluster.fault = true, func(node string) (int64, bool) { return 1, node == "n2" }
					f.cluster.fetch = 1500 * time.Millisecond // so that the failure has to wait for its witnesses
					f.master.want(3, small)
					f.run(saved)
					kill := f.saveNow()
					f.run(killed - saved)
					kill()
					f.run(20)
					f.check(f.status().Failed == 1 && f.status().Started == 2)
				})
			})
		}
	}
}

func TestCrashOfAYoungContainerCountsHoweverLateItsNodeTells(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(1, small)
		f.run(2)
		f.loseWorker(1)
		news := f.cluster.news
		f.cluster.news = nil
		f.run(4)
		time.Sleep(lateNews) // the master waits to connect again
		f.cluster.news = news
		f.run(10)
		f.check(f.status().Failed == 1)
	})
}

func TestRowKeepsItsRequestIDThroughAKillDuringItsFirstHeartbeat(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.cluster.capacity = 0
		f.master.want(1, small)
		f.run(1)
		f.master.want(-1, small) // it keeps the master's id only in this proxy
		f.run(3)
		call, atKill := f.master.call, []byte(nil)
		f.master.call = func(c hrpc.Call) (hrpc.Reply, error) {
			return f.front.Handle(f.identifier(), c, func(c hrpc.Call) (hrpc.Reply, error) {
				atKill, _ = os.ReadFile(f.notes()[0])
				_, _ = f.cluster.invoke(c)
				return hrpc.Reply{}, errBrokenLink
			})
		}
		f.master.want(4, large)
		f.run(1)
		f.check(os.WriteFile(f.notes()[0], atKill, 0o600) == nil)
		f.restartProxy()
		f.master.call = call
		f.run(5)
		f.check(f.cluster.pending() == 4)
	})
}

func TestAMasterGetsNoContainerBeforeItsNoteIsWritten(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		awaited := 0
		f.core.SetJournal(func(admission.Note) func() {
			return func() {
				awaited++
				f.check(len(f.master.workers) == 0)
			}
		})
		f.master.want(8, small)
		f.run(5)
		f.check(awaited == 8 && len(f.master.workers) == 8)
	})
}
