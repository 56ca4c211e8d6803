package kube

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// describeJob leaves a Job that it cannot read to the API server.
func (c *create) describeJob() proxy.Create {
	job, err := readJob(c.format, c.body)
	switch {
	case err != nil:
		return proxy.Create{}
	case !batch.StartsAtOnce(job):
		return c.front.onlyFollow(c.target, batch.StandIn(job))
	}
	c.unlabelled, c.setsSuspend = len(job.Labels) == 0, job.Spec.Suspend != nil
	standIn := batch.StandIn(job)
	return c.describe(standIn, templateOf(standIn))
}

// onlyFollow sends a Job as it came, and counts the pods that it has in time.
func (f *Front) onlyFollow(t target, sent *corev1.Pod) proxy.Create {
	name, scope := workloadOf(t.namespace, sent, f.workloadLabels)
	var watcher *podwatch.Watcher
	return proxy.Create{
		Admit: func(ctx context.Context) (*proxy.Answer, error) {
			watcher = f.watchers.Expect(ctx, scope)
			return nil, nil
		},
		Settle: func(_ context.Context, answer *proxy.Answer, err error) *proxy.Answer {
			defer watcher.Expected()
			if err == nil && answer.Status == http.StatusCreated {
				if stored, err := decodeStored(podwatch.Job, answer); err == nil && stored.UID != "" {
					f.follow(name, templateOf(sent), stored, nil, watcher)
				}
			}
			return answer
		},
	}
}

// followJob has the Job's first pod reported to its start, if it has one, and each later pod to a new one.
func (f *Front) followJob(name, template string, job *corev1.Pod, start *admission.Start, watcher *podwatch.Watcher) {
	if start != nil && !podwatch.Gated(job) {
		start.Report(admission.Event{Phase: admission.Accepted})
	}
	watcher.FollowJob(job.UID, start, podwatch.Origin{Workload: name, Profile: manager.Of(job).Profile, Template: template})
	f.core.MarkUnsaved()
}

// startOfJobPod implements podwatch.StartMaker.
func (f *Front) startOfJobPod(origin podwatch.Origin, start *admission.Start, scope string, pod types.UID) *admission.Start {
	if start == nil || start.Over() {
		workload, err := f.core.Workload(origin.Workload, origin.Profile)
		if err != nil {
			return nil
		}
		start = workload.Count(origin.Template)
	}
	start.SetWorker(admission.Worker{Front: Name, Scope: scope, ID: string(pod)})
	return start
}

// decodeStored returns the pod in an answer, or the stand-in of its Job.
func decodeStored(kind podwatch.Kind, answer *proxy.Answer) (*corev1.Pod, error) {
	if kind == podwatch.Pod {
		return decodeAnswer(answer, &corev1.Pod{})
	}
	job, err := readJob(answer.Header, front.PlainBody(answer, maxReplyBytes))
	if err != nil {
		return nil, err
	}
	return batch.StandIn(job), nil
}
