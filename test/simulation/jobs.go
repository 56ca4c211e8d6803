package simulation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	jobNameLabel = "job-name"
	podsPerJob   = 3
	jobBackOff   = 10 * time.Second
)

var jobsResource = batchv1.Resource("jobs")

// serveJobsLocked is as much of the Jobs API as the proxy uses.
func (w *world) serveJobsLocked(rw http.ResponseWriter, r *http.Request, body []byte) {
	rw.Header().Set("Content-Type", "application/json")
	rw.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	namespace, name := strings.Split(r.URL.Path, "/")[5], path.Base(r.URL.Path)
	var sent batchv1.Job
	_ = json.Unmarshal(body, &sent) // a get has none
	o := w.present[name]
	switch {
	case r.Method == http.MethodPost && w.present[sent.Name] != nil:
		refuse(rw, apierrors.NewAlreadyExists(jobsResource, sent.Name))
	case r.Method == http.MethodPost:
		if sent.Namespace = namespace; w.carrying != nil {
			w.createJobLocked(&sent)
		}
		rw.WriteHeader(http.StatusCreated)
		encode(rw, &sent)
	case name == jobsResource.Resource:
		encode(rw, w.listJobsLocked(namespace, r))
	case o == nil:
		refuse(rw, apierrors.NewNotFound(jobsResource, name))
	case r.Method == http.MethodGet:
		encode(rw, o.job)
	case sent.UID != o.job.UID, sent.ResourceVersion != "" && sent.ResourceVersion != o.job.ResourceVersion:
		refuse(rw, apierrors.NewConflict(jobsResource, name, errors.New("the object has been modified")))
	default:
		w.patchJobLocked(o, &sent)
		encode(rw, o.job)
	}
}

func encode[T any](rw http.ResponseWriter, object *T) { _ = json.NewEncoder(rw).Encode(object) }

func refuse(rw http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(int(status.Code))
	encode(rw, &status)
}

func (w *world) listJobsLocked(namespace string, r *http.Request) *batchv1.JobList {
	list := &batchv1.JobList{TypeMeta: metav1.TypeMeta{Kind: "JobList", APIVersion: "batch/v1"}}
	label, name := r.FormValue("labelSelector"), strings.TrimPrefix(r.FormValue("fieldSelector"), "metadata.name=")
	for _, a := range w.accounts {
		for _, o := range a.objects {
			if o.job != nil && o.deletedAt == 0 && a.namespace == namespace && (o.name == name || o.job.Labels[label] != "") {
				list.Items = append(list.Items, *o.job)
			}
		}
	}
	return list
}

func (w *world) createJobLocked(job *batchv1.Job) {
	job.UID, job.CreationTimestamp, job.Generation, job.ResourceVersion = types.UID(fmt.Sprint("job-", len(w.objects))), metav1.Now(), 1, "1"
	o := w.newObjectLocked(&job.ObjectMeta, w.carrying.task, 0)
	if o.job = job; w.setParkedLocked(o, job.Spec.Suspend != nil && *job.Spec.Suspend) {
		w.beginJobLocked(o)
	}
}

func (w *world) patchJobLocked(o *object, patch *batchv1.Job) {
	version, _ := strconv.Atoi(o.job.ResourceVersion)
	o.job.ResourceVersion = strconv.Itoa(version + 1)
	for _, pair := range [][2]map[string]string{{o.job.Labels, patch.Labels}, {o.job.Annotations, patch.Annotations}} {
		if pair[0] != nil {
			maps.Copy(pair[0], pair[1])
			maps.DeleteFunc(pair[0], func(_, value string) bool { return value == "" })
		}
	}
	if resumes := patch.Spec.Suspend != nil && !*patch.Spec.Suspend; resumes && o.parked {
		o.job.Spec.Suspend = patch.Spec.Suspend
		o.job.Generation++
		w.setParkedLocked(o, false)
		w.beginJobLocked(o)
	}
}

func (w *world) beginJobLocked(o *object) {
	o.job.Status.StartTime = new(metav1.Now())
	w.addJobPod(o, between(w.luckOf(o.task, podsPerJob), time.Millisecond, 30*time.Millisecond))
}

// addJobPod is the job controller, which outlasts a quota.
func (w *world) addJobPod(o *object, pause time.Duration) {
	w.after(pause, func() {
		template := o.job.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.GenerateName, pod.Labels[jobNameLabel] = o.job.Namespace, o.name+"-", o.name
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: o.name, UID: o.job.UID, Controller: new(true)}}
		if w.cluster.Create(pod, false) != nil {
			w.addJobPod(o, jobBackOff)
		}
	})
}

func (w *world) jobPodEndedLocked(pod *object) {
	job := pod.owner
	if pod.loss != "" && len(job.pods) < podsPerJob {
		w.addJobPod(job, jobBackOff<<(len(job.pods)-1))
	} else {
		w.finishLocked(job, pod.loss)
	}
}
