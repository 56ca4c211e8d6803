package kube

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// leastDelay is a wait that may be why a caller gave up.
const leastDelay = 50 * time.Millisecond

// A create is one request for a pod or a Job, from its arrival until that is being followed.
type create struct {
	front    *Front
	request  *http.Request
	target   target
	format   http.Header // of the body
	workload *admission.Workload
	lot      *parking.Lot
	scope    podwatch.Scope
	body     []byte
	podName  string // "" if it has none that a pod can have
	clue     string
	template string
	key      string        // "" if it cannot be a duplicate
	keep     time.Duration // how long a lost answer, or the lack of one, is remembered
	traits   manager.Traits
	// Whether it could be given a gate, once that is asked.
	checkGate sync.Once
	gateable  bool
	// Of a Job, as it came.
	unlabelled, setsSuspend bool

	// Set on admission.
	start   *admission.Start
	watcher *podwatch.Watcher
	sentAt  time.Time
	delayed bool
	// Set as it is sent and settled.
	edited, parked bool
	refusedParked  string // in the server's words
	again, plain   bool   // it is to be sent once more, and as it came
}

// NewCreate describes a create. A pod's body that cannot be read is still admitted, and
// left for the API server to refuse.
func (f *Front) NewCreate(r *http.Request, body []byte) proxy.Create {
	t, _ := targetOf(r.URL.Path)
	if t.kind == podwatch.Job && t.name != "" {
		if update, ok := f.applyToParked(r, t); ok {
			return update
		}
	}
	if f.callers != nil && !f.callers.accepted(r, t) {
		return f.trialCreate(r, t)
	}
	if len(body) > usualBodyBytes {
		describingLarge.Lock()
		defer describingLarge.Unlock()
	}
	c := &create{front: f, request: r, target: t, format: formatOf(r, body), body: body}
	switch err := checkBodyLimit(c.format, body); {
	case err != nil:
		return f.pastBodyLimit(t, err)
	case t.kind == podwatch.Job:
		return c.describeJob()
	}
	pod, template := f.siblings.read(c.format, body)
	f.bypass.NotePassing(t.namespace, cmp.Or(pod.Name, pod.GenerateName))
	return c.describe(pod, template)
}

func (c *create) describe(pod *corev1.Pod, template string) proxy.Create {
	if c.applies() && (pod.UID != "" || len(pod.Spec.Containers) == 0) {
		return proxy.Create{} // an update of what has gone, which can create nothing
	}
	f, r, route := c.front, c.request, c.target.route()
	name, scope := workloadOf(c.target.namespace, pod, f.workloadLabels)
	if span := trace.SpanFromContext(r.Context()); span.IsRecording() {
		span.SetName(r.Method + " " + route)
		span.SetAttributes(semconv.HTTPRoute(route), semconv.K8SNamespaceName(scope.Namespace))
	}
	traits := manager.Of(pod)
	workload, err := f.core.Workload(name, traits.Profile)
	if err != nil {
		return front.NoWorkload(f.core, err, refusalAnswer)
	}
	c.workload, c.lot, c.scope, c.template, c.keep = workload, f.lotOf(pod), scope, template, workload.Policy().DedupeTTL
	c.clue = podwatch.Clue(c.target.kind, pod.Name, pod.GenerateName)
	c.traits = traits
	if len(pod.Name) <= validation.DNS1123SubdomainMaxLength {
		c.podName = pod.Name
	}
	if c.podName != "" && c.keep > 0 {
		// Two callers share an answer only if they can read the same one.
		c.key = front.Fingerprint(credentials(r.Header), c.body, route, c.target.namespace, c.target.name, r.URL.RawQuery,
			r.Header.Get("Content-Type"), r.Header.Get("Accept"), r.Header.Get("Accept-Encoding"))
	}
	return proxy.Create{
		Key: c.key, Group: name, Admit: c.admit, Rewrite: c.rewrite, Settle: c.settle, Again: func() bool { return c.again },
		Shared: workload.CountCollapsed, Crowded: workload.CountCrowded,
	}
}

// admitUnread stands in for admission where the pod is not read: the create goes, unless refuse answers it.
func (f *Front) admitUnread(namespace string, refuse func() *proxy.Answer) func(context.Context) (*proxy.Answer, error) {
	return func(context.Context) (*proxy.Answer, error) {
		refusal := front.Instead(f.core, refuse)
		if refusal == nil {
			f.bypass.NotePassing(namespace, "")
		}
		return refusal, nil
	}
}

// sent reads the pod again, since a create that waits must not hold it twice.
func (c *create) sent() *corev1.Pod {
	if c.target.kind == podwatch.Job {
		job, _ := readJob(c.format, c.body) // it has been read once
		return batch.StandIn(job)
	}
	return readSent(c.format, c.body)
}

// stored reads an answer whole only where the gates matter.
func (c *create) stored(answer *proxy.Answer) (*corev1.Pod, error) {
	if c.parked || c.target.kind == podwatch.Job {
		return decodeStored(c.target.kind, answer)
	}
	return readStored(answer)
}

func (c *create) admit(ctx context.Context) (*proxy.Answer, error) {
	if c.start == nil {
		// Look before sending again: a repeat is charged to the quota even though it fails.
		if answer := c.settleOnRetry(ctx); answer != nil {
			return answer, nil
		}
		request := admission.Request{
			Template: c.template, Server: Name, Namespace: c.scope.Namespace, DryRun: c.dryRun,
			Fragile: c.traits.Fragile, Urgent: c.traits.Urgent, CountsRefusals: c.traits.CountsRefusals,
			Serial: c.traits.Serial, Task: c.traits.Task, HidesTimeout: c.traits.HidesTimeout,
		}
		if !c.plain {
			request.CanPark = c.canPark
		}
		began := time.Now()
		if c.target.kind == podwatch.Job {
			c.workload.AwaitScouts(ctx)
		}
		if answer := c.conflict(ctx); answer != nil {
			return answer, nil
		}
		var err error
		if c.start, err = c.workload.Admit(ctx, request); err != nil {
			return c.refuse(err)
		}
		c.delayed = c.delayed || time.Since(began) >= leastDelay
	}
	c.watcher = c.front.watchers.Expect(ctx, c.scope)
	worker := admission.Worker{Front: Name, Scope: c.watcher.Name, Clue: c.clue, After: c.watcher.Version()}
	c.watcher.Sending(c.start, worker)
	c.start.Foresee(worker)
	c.sentAt = time.Now()
	return nil, nil
}

func (c *create) settle(ctx context.Context, answer *proxy.Answer, err error) *proxy.Answer {
	defer c.watcher.Settled(c.start)
	if c.parked && (err != nil || answer.Status >= http.StatusInternalServerError) {
		c.lot.Recheck(c.scope.Namespace)
	}
	switch {
	case err != nil:
		return c.settleFailedSend(ctx, front.FailedSend("the API server", err))
	case c.cameTooLate(answer):
		return answer
	case isSuccess(answer):
		c.front.unanswered.Remove(c.key)
		pod, err := c.stored(answer)
		if err != nil || pod.UID == "" {
			// The caller asked for a form, such as a Table, that does not name the pod.
			c.start.SetWorker(admission.Worker{})
			if c.start.Report(admission.Event{Phase: admission.Unseen}); c.parked {
				c.start.Report(admission.Event{Phase: admission.Gone})
				c.lot.Recheck(c.scope.Namespace)
			}
			return answer
		}
		if c.parked {
			c.noteParked(answer, pod)
		}
		c.follow(pod, c.start, c.watcher)
		return c.replayable(answer, pod.UID)
	}

	sent := c.sent()
	event := judgeRefusal(answer)
	if event.Phase != admission.Gone {
		c.front.events.noteOwner(c.workload.Name(), c.scope.Namespace, sent)
	}
	c.lot.GiveWay(c.scope.Namespace, c.template, event.Cause.Text)
	if event.Phase == admission.Unanswered {
		c.leaveUnanswered(c.joinUnanswered(), event)
		return answer
	}
	// The pod of an earlier try may be what took the name, or the last of the quota.
	if u := c.unanswered(); u != nil {
		if found := c.resolve(ctx, u); found != nil {
			answer, event = found, admission.Event{Phase: admission.Gone}
		}
	}
	if !c.refusedForEdit(answer, event) {
		c.start.Report(event)
		c.start.AwaitNote()
	}
	return answer
}

func (c *create) follow(pod *corev1.Pod, start *admission.Start, watcher *podwatch.Watcher) {
	c.traceStart(pod, start)
	start.SetWorker(workerOf(pod, watcher)) // before it can be released
	if podwatch.Gated(pod) && c.lot.Owns(pod) {
		c.mendMarks(pod)
		c.front.keepParked(c.workload, c.template, pod, start)
	}
	c.front.follow(c.workload.Name(), c.template, pod, start, watcher)
	c.front.slots.take(pod, c.traits, start)
	if c.parked && c.target.kind == podwatch.Job && !podwatch.Gated(pod) {
		c.front.keepParked(c.workload, c.template, pod, start) // to be resumed now: a webhook may have dropped only its label
	}
}

func (c *create) traceStart(pod *corev1.Pod, start *admission.Start) {
	parent := trace.SpanContextFromContext(c.request.Context())
	if !parent.IsValid() {
		return
	}
	name, uid := semconv.K8SPodName(pod.Name), semconv.K8SPodUID(string(pod.UID))
	if c.target.kind == podwatch.Job {
		name, uid = semconv.K8SJobName(pod.Name), semconv.K8SJobUID(string(pod.UID))
	}
	start.TraceUnder(parent, semconv.K8SNamespaceName(c.scope.Namespace), name, uid)
}

// follow has a stored pod's fate reported to its start.
func (f *Front) follow(workload, template string, pod *corev1.Pod, start *admission.Start, watcher *podwatch.Watcher) {
	f.events.noteOwner(workload, watcher.Scope().Namespace, pod)
	if batch.IsStandIn(pod) {
		f.followJob(workload, template, pod, start, watcher)
		return
	}
	watcher.Follow(pod, start)
}

// workerOf says how a restart finds a stored pod, or the first pod of a stored Job.
func workerOf(pod *corev1.Pod, watcher *podwatch.Watcher) admission.Worker {
	if batch.IsStandIn(pod) {
		return admission.Worker{Front: Name, Scope: watcher.Name, Clue: podwatch.Clue(podwatch.Job, pod.Name, "")}
	}
	return admission.Worker{Front: Name, Scope: watcher.Name, ID: string(pod.UID)}
}

// replayable lets a stored pod's answer be replayed for as long as the pod exists.
func (c *create) replayable(answer *proxy.Answer, uid types.UID) *proxy.Answer {
	if c.key != "" {
		lookup := c.lookup()
		answer.Keep, answer.Late = c.keep, c.delayed || c.traits.KillsOnConflict
		answer.Current = func(ctx context.Context) bool {
			found := lookup.confirm(ctx) // the watch may lag behind a delete
			return found != nil && found.UID == uid && found.DeletionTimestamp == nil
		}
	}
	return answer
}

func isSuccess(answer *proxy.Answer) bool { return answer.Status/100 == 2 }
