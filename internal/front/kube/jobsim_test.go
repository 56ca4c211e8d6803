package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const jobsPath = "/apis/batch/v1/namespaces/jobs/jobs"

// A jobFixture adds Jobs to the simulated cluster. The test plays their controller.
type jobFixture struct {
	*fixture

	jobsMu sync.Mutex
	jobs   map[string]*batchv1.Job
}

func withJobs(t *testing.T, toml string, test func(*jobFixture)) {
	t.Helper()
	inBubble(t, setup{toml: toml, parks: true}, func(f *fixture) {
		j := &jobFixture{fixture: f, jobs: map[string]*batchv1.Job{}}
		f.setFault(j.serveJobs)
		test(j)
	})
}

func (f *jobFixture) serveJobs(w http.ResponseWriter, r *http.Request) bool {
	name, ok := strings.CutPrefix(r.URL.Path, jobsPath)
	if !ok {
		return false
	}
	body, _ := io.ReadAll(r.Body)
	sent := &batchv1.Job{}
	_ = json.Unmarshal(body, sent)
	f.jobsMu.Lock()
	defer f.jobsMu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	job := f.jobs[strings.TrimPrefix(name, "/")]
	switch {
	case r.Method == http.MethodPost:
		job, sent.UID, sent.Namespace, sent.CreationTimestamp, sent.Generation = sent, types.UID(sent.Name), "jobs", metav1.Now(), 1
		f.jobs[job.Name] = job
		w.WriteHeader(http.StatusCreated)
	case name == "":
		list := batchv1.JobList{TypeMeta: metav1.TypeMeta{Kind: "JobList", APIVersion: "batch/v1"}}
		for _, name := range slices.Sorted(maps.Keys(f.jobs)) {
			only, label := r.FormValue("fieldSelector"), r.FormValue("labelSelector")
			if (only == "" || only == "metadata.name="+name) && (label == "" || f.jobs[name].Labels[label] != "") {
				list.Items = append(list.Items, *f.jobs[name])
			}
		}
		_ = json.NewEncoder(w).Encode(list)
		return true
	case job == nil:
		answerStatus(w, http.StatusNotFound, metav1.StatusReasonNotFound, "no such Job")
		return true
	case r.Method == http.MethodPatch:
		_ = json.Unmarshal(body, job)
		for _, entries := range []map[string]string{job.Labels, job.Annotations} {
			maps.DeleteFunc(entries, func(_, value string) bool { return value == "" })
		}
	}
	_ = json.NewEncoder(w).Encode(job)
	return true
}

func task(name string) *batchv1.Job {
	return &batchv1.Job{
		TypeMeta:   metav1.TypeMeta{Kind: "Job", APIVersion: "batch/v1"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "etl"}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: worker("").Spec}},
	}
}

func (f *jobFixture) try(job *batchv1.Job) reply {
	body, _ := json.Marshal(job)
	return f.post(f.t.Context(), jobsPath, as("manager"), body)
}

func (f *jobFixture) submit(job *batchv1.Job, decision string) {
	f.t.Helper()
	if got := f.try(job); got.code != http.StatusCreated || got.decision != decision {
		f.t.Fatalf("creating %q: got %+v, want 201 %s", job.Name, got, decision)
	}
	synctest.Wait()
}

func (f *jobFixture) edit(name string, edit func(*batchv1.Job)) {
	f.jobsMu.Lock()
	defer f.jobsMu.Unlock()
	edit(f.jobs[name])
}

func (f *jobFixture) spawn(job, name string) {
	f.store(podOf(job, name))
	synctest.Wait()
}

func podOf(job, name string) *corev1.Pod {
	pod := worker(name)
	pod.Labels = map[string]string{batch.NameLabel: job}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: job, UID: types.UID(job), Controller: new(true)}}
	return pod
}

func (f *jobFixture) show(name string, state corev1.ContainerState) {
	f.setState(name, state)
	synctest.Wait()
}

func (f *jobFixture) setState(name string, state corev1.ContainerState) {
	f.cluster.Update("jobs", name, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.ContainerStatuses = name, []corev1.ContainerStatus{{Name: "main", State: state}}
		if state.Terminated != nil {
			pod.Status.Phase = corev1.PodFailed
		}
	})
}

var pullError = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}

// trip opens the breaker, with no stuck pod left to wait for.
func (f *jobFixture) trip() {
	f.t.Helper()
	f.tripWith(pullError)
}

func (f *jobFixture) tripWith(state corev1.ContainerState) {
	f.t.Helper()
	for i := range 5 {
		name := fmt.Sprint("failed", i)
		f.submit(task(name), "")
		f.spawn(name, name)
		f.show(name, state)
		f.cluster.Delete("jobs", name)
	}
	pass(time.Second)
}

func (f *jobFixture) wantSuspended(after time.Duration, want ...string) {
	f.t.Helper()
	pass(after)
	f.jobsMu.Lock()
	defer f.jobsMu.Unlock()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(f.jobs)), func(name string) bool { return !batch.Suspended(f.jobs[name]) })
	if !slices.Equal(got, want) {
		f.t.Fatalf("the suspended Jobs are %v, want %v\n%+v", got, want, f.core.Statuses())
	}
}
