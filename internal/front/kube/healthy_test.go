package kube

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
)

func TestServersFaultsSpendNoBudget(t *testing.T) {
	for name, fault := range map[string]fault{
		"no answer": onCreates(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		"503":       refusing(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "restarting"),
		"429":       refusing(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "busy"),
	} {
		inBubble(t, setup{toml: "breaker.budget = 2"}, func(f *fixture) {
			f.setFault(fault)
			for i := range 20 {
				f.try(worker(fmt.Sprint("w", i)))
			}
			if got := f.core.Statuses()[0]; got.State != breaker.Open || got.BudgetLeft != 2 {
				t.Errorf("%s: %+v, want it open with a whole budget", name, got)
			}
		})
	}
}

func TestPodOfAnUnansweredCreateSpendsTheBudgetIfItFails(t *testing.T) {
	inBubble(t, setup{toml: "breaker.budget = 1"}, func(f *fixture) {
		f.setFault(refusing(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "timed out"))
		f.create(worker("w"), http.StatusGatewayTimeout, "")
		f.store(worker("w"))
		pass(time.Minute)
		f.want(breaker.Closed, 1, 0, 1)
		f.crash("w")
		f.want(breaker.Exhausted, 0, 0, 1)
	})
}

func TestCreatesResumeAsSoonAsTheLinkIsBack(t *testing.T) {
	for cut := 20 * time.Second; cut < 32*time.Second; cut += 700 * time.Millisecond { // through a whole cool-down
		inBubble(t, setup{toml: "breaker.budget = 2"}, func(f *fixture) {
			f.upstream.Down.Store(true)
			time.AfterFunc(cut, func() { f.upstream.Down.Store(false) })
			began := time.Now()
			for f.try(worker("w")).code != http.StatusCreated && time.Since(began) < time.Minute {
				pass(50 * time.Millisecond)
			}
			if late := time.Since(began) - cut; late > 300*time.Millisecond {
				t.Errorf("after a cut of %v the create came %v late", cut, late)
			}
		})
	}
}

func TestHeldRepeatGets409AndOthersCostTheServerNothing(t *testing.T) {
	inBubble(t, setup{toml: "breaker = { failures = 1, cooldown = '1h', hold = false, park = false }"}, func(f *fixture) {
		f.create(worker("w"), http.StatusCreated, "")
		f.crash("w")
		f.create(worker("w"), http.StatusConflict, "")
		pass(10 * time.Minute) // its watch has ended
		f.create(worker("w"), http.StatusConflict, "")
		f.cluster.Delete("jobs", "w")
		pass(0)
		f.create(worker("w"), http.StatusTooManyRequests, "cooling-down")
		f.create(worker("new"), http.StatusTooManyRequests, "cooling-down")
		if f.requests("POST "+podsPath) != 3 || f.requests("dryRun=All Bearer manager") != 2 {
			t.Errorf("requests: %q", f.seen)
		}
	})
}

func TestPodThatFailsAndGoesBetweenTheReplayAndTheListIsCounted(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(silentWatches)
		f.create(worker("w"), http.StatusCreated, "")
		f.create(worker("late"), http.StatusCreated, "")
		f.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("limit") {
				f.setFault(nil)
				f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
				f.cluster.Delete("jobs", "w")
				// The replay of this must not undo what the list has shown.
				f.cluster.Update("jobs", "late", func(pod *corev1.Pod) {
					pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
				})
				f.cluster.Update("jobs", "late", func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodRunning} })
			}
			return false
		})
		pass(45 * time.Second)
		f.want(breaker.Closed, 0, 1, 1)
	})
}

func TestJobsPodThatAListHasCountedIsNotCountedAgainByTheReplay(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool { return f.serveJobs(w, r) || silentWatches(w, r) })
		for _, name := range []string{"listed", "missing"} {
			f.submit(task(name), "")
			f.spawn(name, name)
		}
		f.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("limit") {
				f.setFault(f.serveJobs)
				f.setState("listed", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}})
				f.setState("listed", corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError"}})
				f.cluster.Delete("jobs", "missing")
			}
			return false
		})
		pass(45 * time.Second)
		f.want(breaker.Closed, 0, 0, 1)
	})
}
