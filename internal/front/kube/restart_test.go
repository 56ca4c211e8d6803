package kube

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// restart is a kill just after a save, in which the front's section may be an earlier one.
func (f *fixture) restart(section json.RawMessage) {
	f.t.Helper()
	saved := f.core.Snapshots()
	f.front.Close()
	f.setup.parks = false // until it has its state
	f.startProxy("first")
	f.setFault(nil)
	starts, err := f.core.Restore(saved)
	if err == nil {
		err = f.front.Restore(section, starts[Name])
	}
	if err != nil {
		f.t.Fatal(err)
	}
	f.front.FindParked()
}

func (f *fixture) section() json.RawMessage {
	f.t.Helper()
	pass(time.Second)
	section, err := f.front.Snapshot()
	if err != nil {
		f.t.Fatal(err)
	}
	return section
}

func TestPullErrorThatIsReplayedIsNoCrashOfThePodThatRuns(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.create(worker("w"), http.StatusCreated, "")
		earlier := f.section()
		f.cluster.Update("jobs", "w", func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
			}}
		})
		f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodRunning} })
		f.want(breaker.Closed, 0, 1, 0)
		f.restart(earlier)
		pass(5 * time.Second)
		f.want(breaker.Closed, 0, 1, 0)
	})
}

func TestReleaseThatAKillCutsShortIsFinishedWithItsOwnStart(t *testing.T) {
	inOutage(t, longOutage, func(f *fixture) {
		f.park("w")
		f.setFault(onMethod(http.MethodPatch, http.StatusInternalServerError, ""))
		f.reset()
		f.wantGated(time.Second, "w")
		workload, _ := f.core.Find("jobs/etl")
		workload.Pause()
		f.restart(f.section())
		f.wantGated(5 * time.Second)
		if got := f.want(breaker.Paused, 1, 0, 5); got.Admitted != 6 {
			t.Errorf("%d were admitted, want 6", got.Admitted)
		}
	})
}

// holdNotes keeps all notes from being written until write is called.
func (f *fixture) holdNotes() (write func()) {
	written := make(chan struct{})
	f.core.SetJournal(func(admission.Note) func() { return func() { <-written } })
	return func() { close(written) }
}

func TestAPodIsNotCreatedBeforeItsNoteIsWritten(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		write := f.holdNotes()
		go f.try(worker("a"))
		pass(time.Second)
		before := len(f.cluster.Pods())
		write()
		if pass(time.Second); before != 0 || len(f.cluster.Pods()) != 1 {
			t.Errorf("there were %d pods before the write and %d after it, want 0 and 1", before, len(f.cluster.Pods()))
		}
	})
}

func TestAParkedPodIsNotReleasedBeforeItsNoteIsWritten(t *testing.T) {
	inOutage(t, longOutage, func(f *fixture) {
		f.park("a")
		write := f.holdNotes()
		f.reset()
		f.wantGated(time.Second, "a")
		write()
		f.wantGated(time.Second)
	})
}
