package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
)

func TestParkedJobsGoOneAsAProbeAndThenAll(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.trip()
		for _, name := range []string{"a", "b", "c"} {
			f.submit(task(name), "parked")
		}
		f.wantSuspended(8*time.Second, "a", "b", "c")
		f.wantSuspended(3*time.Second, "b", "c")
		f.spawn("a", "a-1")
		f.run("a-1")
		f.wantSuspended(time.Second)
		f.want(breaker.Closed, 2, 1, 5)
		f.edit("c", func(job *batchv1.Job) {
			if len(job.Labels) != 1 || len(job.Annotations) != 0 {
				t.Errorf("marks are left: %v %v", job.Labels, job.Annotations)
			}
		})
	})
}

func TestEachPodOfAJobIsOneStartAndTakesNoToken(t *testing.T) {
	withJobs(t, "limiter = { rate = '1/h', burst = 2 }", func(f *jobFixture) {
		f.submit(task("wide"), "")
		for i := range 8 {
			f.spawn("wide", fmt.Sprint("wide-", i))
		}
		f.want(breaker.Closed, 8, 0, 0)
		for i := range 16 { // twice, as when the controller takes its finalizer off
			f.show(fmt.Sprint("wide-", i/2), corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}})
		}
		f.want(breaker.Closed, 0, 8, 0) // a task's own error is no failed start
		pass(10 * time.Minute)
		f.spawn("wide", "retry")
		f.spawn("unknown", "stranger")
		f.want(breaker.Closed, 1, 8, 0)
		f.submit(task("next"), "")
	})
}

func TestAJobsOwnErrorIsNoFailedStartAmongPlainPods(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.create(worker("plain"), http.StatusCreated, "")
		f.crash("plain")
		for i := range 6 {
			name := fmt.Sprint("task", i)
			f.submit(task(name), "")
			f.spawn(name, name)
			f.show(name, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}})
		}
		f.want(breaker.Closed, 0, 6, 1)
	})
}

func TestReleaseFindsAJobThatHasLostItsLabel(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		own := task("own")
		own.Spec.Suspend = new(true)
		f.submit(own, "")
		f.submit(task("a"), "parked")
		f.front.Close()
		f.edit("a", func(job *batchv1.Job) { job.Labels = nil })
		if released, err := parking.Release(f.t.Context(), f.front.upstream.own, "jobs", "", io.Discard); released != 1 || err != nil {
			t.Errorf("released %d: %v", released, err)
		}
		f.wantSuspended(0, "own")
	})
}

func TestAJobWithNoPodGivesUpItsPlace(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.trip()
		for _, name := range []string{"deleted", "podless", "third"} {
			f.submit(task(name), "parked")
		}
		f.edit("deleted", func(*batchv1.Job) { delete(f.jobs, "deleted") })
		f.wantSuspended(11*time.Second, "third")
		f.wantSuspended(time.Minute)
		pass(15 * time.Minute)
		if up, down := f.front.WatchHealth(); up+down != 0 {
			t.Error("the watch is still open")
		}
	})
}

func TestAJobIsParkedOnlyAsLongAsItsMakerWaits(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		run, step, timed := task("run"), task("step"), task("timed")
		run.Labels["dagster/run-id"], run.Labels["app.kubernetes.io/component"] = "1", "run_worker"
		step.Labels["dagster/run-id"], step.Labels["app.kubernetes.io/component"] = "1", "step_worker"
		timed.Spec.ActiveDeadlineSeconds = new(int64(600))
		for _, job := range []*batchv1.Job{run, step, timed} {
			f.submit(job, "parked")
		}
		f.wantSuspended(118*time.Second, "run", "step", "timed")
		f.wantSuspended(3*time.Second, "step", "timed")
		f.wantSuspended(8*time.Minute, "step")
	})
}

func TestAJobOfAirflowsOperatorIsNeverHeld(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		job := task("a")
		job.Spec.Template.Labels = map[string]string{"kubernetes_pod_operator": "True"}
		f.submit(job, "")
	})
}

func TestJobsThatWouldFailAtOnceAreNotHeldForEver(t *testing.T) {
	for name, test := range map[string]struct {
		state corev1.ContainerState
		left  []string
	}{
		"no such program": {state: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128}}},
		"no such image":   {state: pullError, left: []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			withJobs(t, longOutage, func(f *jobFixture) {
				f.tripWith(test.state)
				f.submit(task("a"), "parked")
				f.wantSuspended(7*time.Minute, "a")
				f.wantSuspended(time.Minute, test.left...)
			})
		})
	}
}

func TestAJobThatAnotherStartsIsOnlyFollowed(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		suspended, queued, foreign := task("suspended"), task("queued"), task("foreign")
		suspended.Spec.Suspend, foreign.Spec.ManagedBy = new(true), new("example.com/controller")
		queued.Labels["kueue.x-k8s.io/queue-name"] = "main"
		for _, job := range []*batchv1.Job{suspended, queued, foreign} {
			f.submit(job, "")
		}
		f.wantSuspended(30*time.Minute, "suspended")
		f.spawn("queued", "queued-1")
		f.want(breaker.Open, 1, 0, 5)
		f.reset()
		f.wantSuspended(time.Minute, "suspended")
	})
}

func TestParkedJobsThatAreChangedByHand(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		for _, name := range []string{"deleted", "queued", "relabelled", "resumed"} {
			f.submit(task(name), "parked")
		}
		f.edit("deleted", func(*batchv1.Job) { delete(f.jobs, "deleted") })
		f.edit("queued", func(job *batchv1.Job) { job.Labels["kueue.x-k8s.io/queue-name"] = "main" })
		f.edit("relabelled", func(job *batchv1.Job) { job.Labels = nil })
		f.edit("resumed", func(job *batchv1.Job) { job.Spec.Suspend = new(false) })
		pass(2 * time.Minute)
		f.wantParked(1)
		f.wantSuspended(0, "queued")
		f.edit("resumed", func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
		f.reset()
		f.wantSuspended(time.Minute, "queued", "resumed")
	})
}

func TestAJobWhoseLabelAWebhookDropsIsResumed(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost && r.URL.Path == jobsPath {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), `"`+batch.Mark+`"`, `"other"`)))
			}
			return f.serveJobs(w, r)
		})
		f.submit(task("a"), "")
		f.wantSuspended(time.Second)
	})
}

func TestAJobWhosePullIsThrottledHasNotFailed(t *testing.T) {
	withJobs(t, "", func(f *jobFixture) {
		f.submit(task("a"), "")
		f.spawn("a", "a-1")
		f.show("a-1", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "pull QPS exceeded"}})
		f.want(breaker.Closed, 1, 0, 0)
	})
}

func TestAParkedJobIsTakenOverAfterItsLease(t *testing.T) {
	withJobs(t, longOutage, func(f *jobFixture) {
		f.trip()
		f.submit(task("a"), "parked")
		first := f.front
		f.startProxy("second")
		f.listPods()
		f.wantSuspended(20*time.Minute, "a")
		first.Close()
		f.wantSuspended(4 * time.Minute)
	})
}

func TestABurstOfJobsWaitsOnceForItsFirst(t *testing.T) {
	burst := func(f *jobFixture, name string) time.Duration {
		began := time.Now()
		for i := range 50 {
			f.submit(task(fmt.Sprint(name, i)), "")
		}
		return time.Since(began)
	}
	withJobs(t, "", func(f *jobFixture) {
		if first, second := burst(f, "a"), burst(f, "b"); first != 600*time.Millisecond || second != 0 {
			t.Errorf("with no news two bursts took %v and %v", first, second)
		}
		pass(time.Minute)
		time.AfterFunc(200*time.Millisecond, func() {
			f.cluster.Update("jobs", "quick", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning })
		})
		f.spawn("a0", "quick")
		if took := burst(f, "c"); took > 220*time.Millisecond {
			t.Errorf("with a pod that runs after 200 ms a burst took %v", took)
		}
	})
}

// What gets through is the first ten, and those that are asked for after the head start until ten have failed.
func TestHowManyDistinctJobsGetThrough(t *testing.T) {
	for _, c := range []struct {
		gap, showsAfter time.Duration
		most            int32
	}{
		{5 * time.Millisecond, 400 * time.Millisecond, 10},
		{20 * time.Millisecond, 400 * time.Millisecond, 10},
		{50 * time.Millisecond, 400 * time.Millisecond, 19},
		{200 * time.Millisecond, 400 * time.Millisecond, 12},
		{250 * time.Millisecond, 2 * time.Second, 18},
		{50 * time.Millisecond, 2 * time.Second, 50},
	} {
		withJobs(t, "", func(f *jobFixture) {
			var started atomic.Int32
			var asking sync.WaitGroup
			for i := range 60 {
				job := task(fmt.Sprint("shard", i))
				job.Spec.Template.Spec.Containers[0].Command = []string{fmt.Sprint("program-", i)}
				asking.Go(func() {
					if f.try(job).decision != "parked" {
						started.Add(1)
						f.store(podOf(job.Name, job.Name))
						time.Sleep(c.showsAfter)
						f.setState(job.Name, pullError)
					}
				})
				pass(c.gap)
			}
			if asking.Wait(); started.Load() > c.most {
				t.Errorf("with a Job every %v and an error after %v, %d started, want %d at most", c.gap, c.showsAfter, started.Load(), c.most)
			}
		})
	}
}

func TestJobsDifferByProgramAndNotByArguments(t *testing.T) {
	template := func(command ...string) string {
		job := task("a")
		job.Spec.Template.Spec.Containers[0].Args = command
		return templateOf(batch.StandIn(job))
	}
	if one := template("etl", "--shard=1"); one != template("etl", "--shard=2") || one == template("elt", "--shard=1") {
		t.Error("a Job's template has its arguments, or lacks its program")
	}
}

func TestAnApplyToAPodThatHasGoneIsNoStart(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(onMethod(http.MethodPatch, http.StatusUnprocessableEntity, "Invalid"))
		const update = "{apiVersion: v1, kind: Pod, metadata: {name: gone, labels: {app: etl}}}"
		r, _ := http.NewRequestWithContext(f.t.Context(), http.MethodPatch, "http://proxy.invalid"+podsPath+"/gone", strings.NewReader(update))
		r.Header.Set("Content-Type", "application/apply-patch+yaml")
		response, err := f.client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if workloads := f.core.Statuses(); response.StatusCode != http.StatusUnprocessableEntity || len(workloads) > 0 {
			t.Errorf("got %s, and the workloads %+v", response.Status, workloads)
		}
	})
}

func TestWhichAppliesAreCreates(t *testing.T) {
	const apply = "application/apply-patch+yaml"
	inBubble(t, setup{}, func(f *fixture) {
		f.store(worker("old"))
		for _, fault := range []fault{nil, func(w http.ResponseWriter, r *http.Request) bool {
			return r.URL.RawQuery == "" && onMethod(http.MethodGet, http.StatusForbidden, "")(w, r)
		}} {
			f.setFault(fault)
			for request, want := range map[string]bool{
				"/new " + apply: true, "/new/ " + apply + ";charset=utf-8": true,
				"/old " + apply: false, "/new/status " + apply: false, "/new?dryRun=All " + apply: false, " " + apply: false,
				"/new application/merge-patch+json": false,
			} {
				path, contentType, _ := strings.Cut(request, " ")
				r := httptest.NewRequest(http.MethodPatch, podsPath+path, nil)
				if r.Header.Set("Content-Type", contentType); f.front.IsCreate(r) != want {
					t.Errorf("%s: want %v", request, want)
				}
			}
		}
	})
}
