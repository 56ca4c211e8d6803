package kube

import (
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
	"github.com/rmproxy/rmproxy/internal/front/kube/podedit"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// gatelessPause is how long a namespace gets no parked pods after its server has dropped the gate.
const gatelessPause = 10 * time.Minute

// canPark is asked about a create that is held.
func (c *create) canPark(ctx context.Context) bool {
	// A Table or the like does not show the gate.
	if strings.Contains(c.request.Header.Get("Accept"), "as=") || !c.lot.Accepts(ctx, c.scope.Namespace) {
		return false
	}
	c.checkGate.Do(func() { c.gateable = c.checkGateable() })
	return c.gateable
}

func (c *create) checkGateable() bool {
	pod, marks := c.sent(), c.lot.Brake()
	marks.Labels, marks.Annotations = map[string]string{"": ""}, map[string]string{"": ""}
	_, _, err := marks.Apply(c.format.Get("Content-Type"), c.body)
	return err == nil && len(pod.Spec.Containers) > 0 && (pod.Spec.NodeName == "" || marks.Suspend) && !podwatch.Gated(pod)
}

// rewrite parks the pod, or steers it, or returns no body. An apply is not steered, as the
// next would take the preference out of a pod that can no longer change.
func (c *create) rewrite() (contentType string, body []byte) {
	var additions podedit.Additions
	if avoid := c.workload.Steer(c.front.steering); c.start.Parked() {
		if additions = c.lot.Marks(c.start, c.template); c.applies() {
			additions.ResourceVersion = noVersion
		}
	} else if len(avoid) > 0 && !c.plain && c.target.kind == podwatch.Pod && !c.applies() {
		if pod := c.sent(); pod.Spec.NodeName == "" {
			additions.Preference = podedit.Avoiding(avoid, podedit.Preferences(pod))
		}
	}
	if c.parked, c.edited = additions.Labels != nil, false; c.parked || additions.Preference != nil {
		var err error
		if contentType, body, err = additions.Apply(c.format.Get("Content-Type"), c.body); err == nil {
			if c.edited = true; c.applies() {
				return "", body // JSON is YAML
			}
			return contentType, body
		}
	}
	return "", nil
}

// mendMarks undoes what the API server has made of the marks, beyond storing them.
func (c *create) mendMarks(stored *corev1.Pod) {
	ctx, cancel := context.WithTimeout(c.front.ctx, askTimeout)
	defer cancel()
	if c.applies() {
		c.lot.Share(ctx, stored, c.setsSuspend)
	}
	if c.unlabelled {
		c.lot.Relabel(ctx, stored)
	}
}

// refusedForEdit has a create tried again as it came, since what the server minds may be the edit.
func (c *create) refusedForEdit(answer *proxy.Answer, event admission.Event) bool {
	if !c.edited || event.Phase != admission.Failed || answer.Status == http.StatusTooManyRequests {
		return false
	}
	if c.plain, c.again = true, true; c.parked {
		c.start.Report(event)
		c.start, c.refusedParked = nil, event.Cause.Text
	}
	return true
}

// wordRefusal passes on what the server said of the pod when it was to be parked.
func (c *create) wordRefusal(refusal *admission.Refusal) *proxy.Answer {
	if c.refusedParked != "" {
		refusal.Rule += "; it could not be parked: " + c.refusedParked
	}
	return refusalAnswer(refusal)
}

// noteParked tells the caller of a pod that was sent with the gate, if the server has kept that.
func (c *create) noteParked(answer *proxy.Answer, stored *corev1.Pod) {
	if podwatch.Gated(stored) {
		answer.Header.Set(proxy.DecisionHeader, string(admission.Parked))
		return
	}
	c.lot.Suspend(c.scope.Namespace, gatelessPause)
	c.lot.SayCannotPark(c.scope.Namespace, "the API server or a webhook drops scheduling gates, or resumes Jobs")
}

// keepParked has a stored pod's gate lifted in its turn.
func (f *Front) keepParked(workload *admission.Workload, template string, pod *corev1.Pod, start *admission.Start) {
	f.lotOf(pod).Keep(pod, parking.Terms{
		Start: start, Template: template, Due: dueOf(pod, start), Avoid: func() []string { return workload.Steer(f.steering) },
	})
}

// adoptParked takes up a pod that the lot has found.
func (f *Front) adoptParked(ctx context.Context, pod *corev1.Pod, template string) {
	name, scope := workloadOf(pod.Namespace, pod, f.workloadLabels)
	traits := manager.Of(pod)
	workload, err := f.core.Workload(name, traits.Profile)
	if err != nil {
		return // the next sweep finds it again
	}
	watcher := f.watchers.Expect(ctx, scope)
	defer watcher.Expected()
	// An earlier process had released it, and that patch may yet land. A parked start would not outlast another kill.
	if released := watcher.StartOf(pod.UID); released != nil && !released.Parked() && !released.Over() {
		f.keepParked(workload, template, pod, released)
		return
	}
	start := workload.AdoptParked(admission.Request{Template: template, HidesTimeout: traits.HidesTimeout})
	start.SetWorker(workerOf(pod, watcher))
	f.orphans.Add(pod.UID, nil, workload.Policy().DedupeTTL)
	f.keepParked(workload, template, pod, start)
	f.follow(name, template, pod, start, watcher)
	f.slots.take(pod, traits, start)
}
