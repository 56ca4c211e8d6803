package kube

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const budgetOf10 = "breaker.budget = 10"

func generated() *corev1.Pod {
	pod := worker("")
	pod.GenerateName = "w-"
	return pod
}

func (f *fixture) wantSpent(want int) {
	f.t.Helper()
	if got := f.core.Statuses()[0]; got.Budget-got.BudgetLeft != want {
		f.t.Errorf("status is %+v, want %d spent", got, want)
	}
}

func (f *fixture) crashAndDeleteAll() {
	for _, pod := range f.cluster.Pods() {
		f.crash(pod.Name)
		f.cluster.Delete("jobs", pod.Name)
	}
	pass(time.Second)
}

func TestWatchFindsThePodOfAnUnansweredCreate(t *testing.T) {
	for _, pod := range []*corev1.Pod{worker("w"), generated()} {
		for storedAfter, spent := range map[time.Duration]int{0: 1, 30 * time.Second: 1, 2 * time.Minute: 0} {
			inBubble(t, setup{toml: budgetOf10}, func(f *fixture) {
				f.setFault(f.storingLate(storedAfter))
				f.create(pod, http.StatusGatewayTimeout, "")
				pass(storedAfter + time.Second)
				f.crashAndDeleteAll()
				f.wantSpent(spent)
			})
		}
	}
}

func TestUnansweredCreateLeavesAPodToTheCreateThatIsAnswered(t *testing.T) {
	inBubble(t, setup{toml: budgetOf10}, func(f *fixture) {
		f.setFault(f.storingLate(10 * time.Second))
		f.create(generated(), http.StatusGatewayTimeout, "")
		f.setFault(onCreates(func(w http.ResponseWriter, r *http.Request) {
			f.cluster.ServeHTTP(w, r)
			time.Sleep(time.Second) // the watch is sooner
		}))
		f.create(generated(), http.StatusCreated, "")
		pass(10 * time.Second)
		f.crashAndDeleteAll()
		f.wantSpent(2)
	})
}

func TestLaterPodsOfAJobThatOnlyAListShowsAreChargedOnce(t *testing.T) {
	withJobs(t, budgetOf10, func(f *jobFixture) {
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("watch") == "" {
				return f.serveJobs(w, r)
			}
			answerStatus(w, http.StatusGone, metav1.StatusReasonExpired, "too old")
			return true
		})
		f.submit(task("j"), "")
		for i, names := range [][]string{{"j-9"}, {"j-8", "j-7"}, nil} { // a list has the newest first
			for _, name := range names {
				f.spawn("j", name)
				f.crash(name)
				pass(time.Second)
			}
			pass(3 * time.Minute)
			f.wantSpent(min(1+2*i, 3))
		}
	})
}

func TestRefusedCreateIsChargedThoughNoSaveFollows(t *testing.T) {
	inBubble(t, setup{toml: "breaker.budget = 2"}, func(f *fixture) {
		var notes []admission.Note
		f.core.SetJournal(func(note admission.Note) func() {
			notes = append(notes, note)
			return nil
		})
		f.setFault(refusing(http.StatusForbidden, metav1.StatusReasonForbidden, "exceeded quota"))
		f.create(worker("saved"), http.StatusForbidden, "")
		saved := f.core.Snapshots()
		f.create(worker("unsaved"), http.StatusForbidden, "")
		f.startProxy("first")
		if _, err := f.core.Restore(admission.WithNotes(saved, notes)); err != nil {
			t.Fatal(err)
		}
		f.want(breaker.Exhausted, 0, 0, 2)
	})
}

func TestPodWhoseEndTheReplayFallsShortOfIsGivenUp(t *testing.T) {
	withJobs(t, budgetOf10, func(f *jobFixture) {
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool { return silentWatches(w, r) || f.serveJobs(w, r) })
		f.submit(task("j"), "")
		f.spawn("j", "j-1")
		added := f.cluster.Pods()[0]
		f.cluster.Delete("jobs", "j-1")
		var replays atomic.Int32
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			switch w.Header().Set("Content-Type", "application/json"); {
			case r.FormValue("timeoutSeconds") != "1":
				return f.serveJobs(w, r)
			case replays.Add(1) == 2: // the first after the list
				_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: "ADDED", Object: runtime.RawExtension{Object: &added}})
			default:
				answerStatus(w, http.StatusGone, metav1.StatusReasonExpired, "too old")
			}
			return true
		})
		pass(45 * time.Second)
		f.want(breaker.Closed, 1, 0, 0)
		pass(time.Minute)
		f.want(breaker.Closed, 0, 0, 0)
	})
}
