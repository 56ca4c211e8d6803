package kube

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

// storingLate has a create time out, and be carried out later.
func (f *fixture) storingLate(by time.Duration) fault {
	return onCreates(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.AfterFunc(by, func() {
			f.cluster.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, podsPath, bytes.NewReader(body)))
		})
		answerStatus(w, http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "on purpose")
	})
}

func TestParkedPodThatIsStoredLateIsFoundWithinAMinute(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		inOutage(t, longOutage, func(f *fixture) {
			pass(2 * time.Minute)
			pod := worker("")
			pod.GenerateName = "w-"
			f.setFault(f.storingLate(30 * time.Second))
			f.create(pod, http.StatusGatewayTimeout, "")
			if restarts {
				f.front.Close()
				f.startProxy("first")
				f.listPods()
				f.wantGated(time.Minute) // a proxy with no state has no cool-down
			} else {
				pass(time.Minute)
				f.wantParked(1)
			}
		})
	}
}

// breakingReplays ends the first n just too soon, as a connection does that is closed.
func breakingReplays(n int32) fault {
	var replays atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		breaks := r.FormValue("timeoutSeconds") == "1" && replays.Add(1) <= n
		if breaks {
			time.Sleep(990 * time.Millisecond)
		}
		return breaks
	}
}

func TestBrokenReplayIsTriedAgainButNotForEver(t *testing.T) {
	for broken, failed := range map[int32]int{5: 1, 1000: 0} {
		inBubble(t, setup{}, func(f *fixture) {
			f.setFault(silentWatches)
			f.create(worker("w"), http.StatusCreated, "")
			f.setFault(breakingReplays(broken))
			f.crash("w")
			f.cluster.Delete("jobs", "w")
			pass(2 * time.Minute)
			if f.want(breaker.Closed, 0, 0, failed); f.logged("pod watch restored") != 1 {
				t.Errorf("log:\n%s", &f.log)
			}
		})
	}
}

func TestJobsPodThatCameAndWentUnseenIsReplayed(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool { return silentWatches(w, r) || f.serveJobs(w, r) })
		f.submit(task("j"), "")
		f.setFault(breakingReplays(1))
		f.spawn("j", "j-1")
		f.crash("j-1")
		f.cluster.Delete("jobs", "j-1")
		pass(time.Minute)
		f.want(breaker.Closed, 0, 0, 1)
	})
}

func TestLookUpDoesNotChargeAPodAgain(t *testing.T) {
	inBubble(t, setup{toml: "breaker.budget = 10"}, func(f *fixture) {
		f.create(worker("w"), http.StatusCreated, "")
		f.crash("w")
		f.setFault(f.losingReplies())
		f.create(worker("w"), http.StatusCreated, "replayed")
		if got := f.want(breaker.Closed, 0, 0, 1); got.BudgetLeft != 9 {
			t.Errorf("status is %+v", got)
		}
	})
}

func TestPodOfAJobThatIsFoundLaterIsCharged(t *testing.T) {
	withJobs(t, "breaker.budget = 10", func(f *jobFixture) {
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodPost {
				return f.serveJobs(w, r)
			}
			f.serveJobs(httptest.NewRecorder(), r)
			answerStatus(w, http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "on purpose")
			return true
		})
		f.try(task("j"))
		pass(time.Second)
		f.spawn("j", "j-1")
		f.crash("j-1")
		pass(15 * time.Second)
		if got := f.want(breaker.Closed, 0, 0, 1); got.BudgetLeft != 9 {
			t.Errorf("status is %+v", got)
		}
	})
}

func TestAnswerIsNotReplayedOnTheWordOfAWatchThatLags(t *testing.T) {
	inBubble(t, setup{toml: "limiter = { rate = 1, burst = 1 }"}, func(f *fixture) {
		f.setFault(silentWatches)
		f.create(worker("first"), http.StatusCreated, "")
		gone := f.create(worker("w"), http.StatusCreated, "") // it has waited, so its answer is kept
		f.cluster.Delete("jobs", "w")
		f.setFault(onMethod(http.MethodGet, http.StatusInternalServerError, metav1.StatusReasonInternalError))
		if again := f.create(worker("w"), http.StatusCreated, ""); again.Metadata.UID == gone.Metadata.UID {
			t.Error("the answer names the pod that was deleted")
		}
	})
}

func TestUnsavedPodIsFoundIfItsNewsExpiresAfterTheList(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.store(worker("w"))
		f.crash("w")
		var replays atomic.Int32
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			switch w.Header().Set("Content-Type", "application/json"); {
			case r.FormValue("timeoutSeconds") != "1":
				return false
			case replays.Add(1) == 1:
				time.Sleep(time.Second)
			default:
				answerStatus(w, http.StatusGone, metav1.StatusReasonExpired, "too old")
			}
			return true
		})
		noted := admission.Worker{Front: Name, Scope: "jobs/app=etl", Clue: podwatch.Clue(podwatch.Pod, "w", ""), After: "1"}
		starts, err := f.core.Restore(admission.WithNotes(nil, []admission.Note{
			{Workload: "jobs/etl", Profile: admission.Generic, Number: 1, Start: admission.StartSnapshot{Worker: noted, AdmittedAt: time.Now()}},
		}))
		if err != nil || f.front.Restore([]byte("{}"), starts[Name]) != nil {
			t.Fatal(err)
		}
		pass(5 * time.Second)
		f.want(breaker.Closed, 0, 0, 1)
	})
}
