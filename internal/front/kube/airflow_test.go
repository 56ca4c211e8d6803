package kube

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	noRegistry = "failed to pull image: 503 Service Unavailable"
	noImage    = "failed to pull image: not found"
)

// executorPod is named for its task, and for which of the task's pods it is.
func executorPod(task string, nth int) *corev1.Pod {
	pod := worker(fmt.Sprint(task, nth))
	pod.Labels = map[string]string{"dag_id": "etl", "airflow-worker": "1", "run_id": "r", "task_id": task, "try_number": "1"}
	pod.Spec.Containers[0].Args = []string{
		"python", "-m", "airflow.sdk.execution_time.execute_workload", "--json-string", fmt.Sprintf(`{"token":%q,"task_id":%q}`, rand.Text(), task),
	}
	return pod
}

func (f *fixture) failPull(name, message string) {
	f.show(name, isWaiting(fmt.Sprintf("ImagePullBackOff, message: %q", message)))
}

// inPullOutage runs a test once the first pods of the tasks a to e are stuck.
func inPullOutage(t *testing.T, toml, message string, test func(*fixture)) {
	t.Helper()
	inBubble(t, setup{toml: toml, parks: true}, func(f *fixture) {
		for _, task := range []string{"a", "b", "c", "d", "e"} {
			f.create(executorPod(task, 1), http.StatusCreated, "")
			f.failPull(task+"1", message)
		}
		f.want(breaker.Open, 5, 0, 5)
		test(f)
	})
}

func TestOnlyATasksFirstPodIsAProbe(t *testing.T) {
	inPullOutage(t, "", noRegistry, func(f *fixture) {
		f.create(executorPod("a", 2), http.StatusCreated, "parked")
		f.create(executorPod("x", 1), http.StatusCreated, "parked")
		f.wantGated(15*time.Second, "a2")

		// The executor asks again at the first error, which a kubelet would have got over.
		f.show("x1", isWaiting(fmt.Sprintf("ErrImagePull, message: %q", noRegistry)))
		f.create(executorPod("x", 2), http.StatusCreated, "parked")
		f.want(breaker.Open, 6, 0, 6)
		f.wantGated(5*time.Minute, "a2", "x2")

		f.create(executorPod("b", 2), http.StatusCreated, "parked")
		f.create(executorPod("y", 1), http.StatusCreated, "")
	})
}

func TestTwoPodsOfOneTaskDoNotBothStart(t *testing.T) {
	inPullOutage(t, "", noRegistry, func(f *fixture) {
		for _, task := range []string{"a", "b", "c", "d"} {
			f.create(executorPod(task, 2), http.StatusCreated, "parked")
		}
		f.create(executorPod("x", 1), http.StatusCreated, "parked")
		f.cluster.Delete("jobs", "d1")
		f.wantGated(time.Second, "a2", "b2", "c2", "d2", "x1")

		f.show("a1", isReady)
		f.wantGated(time.Second, "a2", "b2", "c2")
		f.show("b1", isWaiting("ErrImagePull")) // its node alone is still at fault
		f.wantGated(time.Second, "a2", "c2")
		f.wantGated(time.Hour, "a2")
		f.show("a1", hasEnded)
		f.wantGated(time.Second)
	})
}

func TestSecondPodGoesAtOnceWhileTheBreakerIsClosed(t *testing.T) {
	inBubble(t, setup{parks: true}, func(f *fixture) {
		f.create(executorPod("a", 1), http.StatusCreated, "")
		f.failPull("a1", noImage)
		f.create(executorPod("a", 2), http.StatusCreated, "")
	})
}

func TestTasksAreHeldOnlyEarlyInAnOutage(t *testing.T) {
	for message, held := range map[string]time.Duration{noImage: 2 * time.Minute, noRegistry: 8 * time.Minute} {
		inPullOutage(t, longOutage, message, func(f *fixture) {
			pass(time.Minute)
			f.create(executorPod("a", 2), http.StatusCreated, "parked")
			f.wantGated(held-61*time.Second, "a2")
			f.wantGated(2 * time.Second)
			f.try(executorPod("x", 1))
			f.wantGated(time.Second)
		})
	}
}

func TestParkedPodIsLeftTheTimeThatItsSiblingsTookToFindANode(t *testing.T) {
	for _, queued := range []time.Duration{0, 70 * time.Second} {
		inBubble(t, setup{toml: longOutage, parks: true}, func(f *fixture) {
			for i := range 5 {
				f.create(operatorPod(fmt.Sprint("t", i)), http.StatusCreated, "")
				f.show(fmt.Sprint("t", i), "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}")
			}
			pass(queued)
			for i := range 5 {
				f.place(fmt.Sprint("t", i), fmt.Sprint("n", i))
				f.failPull(fmt.Sprint("t", i), noRegistry)
			}
			f.create(operatorPod("x"), http.StatusCreated, "parked")
			f.wantGated(99*time.Second-queued, "x")
			f.wantGated(2 * time.Second)
		})
	}
}

func TestBreakerNeverDelaysTheSchedulersLoop(t *testing.T) {
	for name, test := range map[string]struct {
		toml     string
		fault    fault
		pause    bool
		code     int
		decision admission.Decision
	}{
		"parked":              {code: http.StatusCreated, decision: admission.Parked},
		"no right to patch":   {fault: noPatchRight, code: http.StatusCreated},
		"park = false":        {toml: "breaker.park = false", code: http.StatusTooManyRequests, decision: admission.CoolingDown},
		"paused":              {pause: true, code: http.StatusCreated, decision: admission.Parked},
		"paused and no right": {pause: true, fault: noPatchRight, code: http.StatusTooManyRequests, decision: admission.Paused},
	} {
		t.Run(name, func(t *testing.T) {
			inPullOutage(t, test.toml, noRegistry, func(f *fixture) {
				if f.setFault(test.fault); test.pause {
					workload, _ := f.core.Workload("jobs/etl", admission.TaskRunner)
					workload.Pause()
				}
				for _, pod := range []*corev1.Pod{executorPod("x", 1), executorPod("a", 2)} {
					began := time.Now()
					got := f.create(pod, test.code, string(test.decision))
					if took, wait := time.Since(began), got.header.Get("Retry-After"); took > 0 || wait != "" {
						f.t.Errorf("%s was answered after %v, with Retry-After %q", pod.Name, took, wait)
					}
				}
			})
		})
	}
}

func (f *fixture) wantHeldTasks(want int) {
	f.t.Helper()
	pass(time.Second)
	if workload, _ := f.core.Find("jobs/etl"); workload.Status().Parked != want {
		f.t.Fatalf("want %d parked: %+v", want, workload.Status())
	}
}

// startTasks makes the first pods of n tasks, in runs of this size.
func (f *fixture) startTasks(dag, prefix string, n, perRun int) (pods []string) {
	f.t.Helper()
	for i := range n {
		pod := executorPod(fmt.Sprintf("%s%02d-", prefix, i), 1)
		pod.Labels["dag_id"], pod.Labels["run_id"] = dag, fmt.Sprint(prefix, i/perRun)
		if got := f.try(pod); got.code != http.StatusCreated {
			f.t.Fatalf("creating %s: %+v", pod.Name, got)
		}
		pods = append(pods, pod.Name)
	}
	return pods
}

func TestParkedTasksLeaveAQuarterOfTheSlotsFree(t *testing.T) {
	inPullOutage(t, longOutage, noRegistry, func(f *fixture) {
		f.startTasks("etl", "x", 30, 10)
		f.wantHeldTasks(24)
		f.startTasks("healthy", "h", 22, 10)
		f.wantGated(time.Second, "x00-1", "x01-1")
		f.startTasks("healthy", "i", 8, 10)
		f.wantGated(time.Second)
	})
}

func TestRunningAndParkedTasksShareTheirSchedulersSlots(t *testing.T) {
	for _, exposed := range []bool{false, true} {
		inBubble(t, setup{toml: longOutage, parks: true, exposed: exposed}, func(f *fixture) {
			for _, name := range f.startTasks("healthy", "h", 10, 10) {
				f.run(name)
			}
			for _, name := range f.startTasks("etl", "a", 5, 5) {
				f.failPull(name, noRegistry)
			}
			f.startTasks("etl", "x", 20, 10)
			f.wantHeldTasks(14)
		})
	}
}

func TestParkedTasksLeaveRoomInTheirOwnRun(t *testing.T) {
	inPullOutage(t, longOutage, noRegistry, func(f *fixture) {
		f.startTasks("etl", "x", 20, 20)
		f.wantHeldTasks(12)
	})
}

func TestASchedulerThatHasLatelyRunMoreTasksHasMoreSlots(t *testing.T) {
	for since, held := range map[time.Duration]int{time.Minute: 45, 61 * time.Minute: 24} {
		inBubble(t, setup{toml: longOutage, parks: true}, func(f *fixture) {
			for _, name := range f.startTasks("healthy", "h", 60, 10) {
				f.show(name, hasEnded)
			}
			pass(since)
			for _, name := range f.startTasks("etl", "a", 5, 5) {
				f.failPull(name, noRegistry)
			}
			f.startTasks("etl", "x", 50, 10)
			f.wantHeldTasks(held)
		})
	}
}

func TestPodsThatFailedTasksLeftBehindShowNoMoreSlots(t *testing.T) {
	inPullOutage(t, longOutage, noRegistry, func(f *fixture) {
		leftBehind := f.startTasks("etl", "x", 70, 10)
		f.reset()
		pass(time.Second)
		for _, name := range leftBehind {
			f.run(name)
		}
		f.startTasks("healthy", "h", 1, 1)
		for _, name := range leftBehind {
			f.show(name, hasEnded)
		}
		f.show("h00-1", hasEnded)
		pass(2 * time.Minute)
		for _, name := range f.startTasks("etl", "b", 5, 5) {
			f.failPull(name, noRegistry)
		}
		f.startTasks("etl", "y", 32, 10)
		f.wantHeldTasks(24)
	})
}

func TestOperatorThatGivesUpEarlyIsHeldNoMore(t *testing.T) {
	inOutage(t, longOutage, func(f *fixture) {
		f.park("other")
		for _, name := range []string{"a", "b", "c"} {
			f.create(operatorPod(name), http.StatusCreated, "parked")
		}
		f.wantGated(30*time.Second, "a", "b", "c", "other")
		f.cluster.Delete("jobs", "a")
		f.wantGated(time.Second, "other")
		f.create(operatorPod("d"), http.StatusCreated, "")
	})
}
