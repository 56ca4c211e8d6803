package kube

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/bypass"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

const (
	maxQueuedEvents = 256
	eventTimeout    = 5 * time.Second
	// forbiddenPause is how long a namespace that has refused an event gets none.
	forbiddenPause = 10 * time.Minute
	namespaceKind  = "Namespace"
)

// eventKinds words each state for someone who describes the owner.
var eventKinds = map[breaker.State]struct{ kind, reason, text string }{
	breaker.Open:       {corev1.EventTypeWarning, "CoolingDown", "its pods fail to start, so new ones are held back"},
	breaker.Recovering: {corev1.EventTypeNormal, "Recovering", "new pods go a few at a time"},
	breaker.Closed:     {corev1.EventTypeNormal, "Recovered", "new pods are admitted again"},
	breaker.Exhausted:  {corev1.EventTypeWarning, "BudgetExhausted", "its failure budget is spent, so it gets no pods until it is reset"},
	breaker.Paused:     {corev1.EventTypeWarning, "Paused", "it gets no pods until it is resumed"},
}

// events writes a Kubernetes Event on a workload's owner for each change of state. Like
// all Events they are best effort: one that cannot be written is dropped.
//
// Where pods have no owner it is written on the manager's pod, or else on the namespace. It is never written on a
// worker: KubeSpawner and Airflow show those Events to the worker's user, and the cause may be another user's.
type events struct {
	upstream *upstream
	core     *admission.Core
	log      *slog.Logger
	queue    chan *corev1.Event
	// manager is the pod that the proxy is a sidecar in, if any. Only run reads it, and finds its UID.
	manager corev1.ObjectReference

	mu     sync.Mutex
	owners map[string]corev1.ObjectReference // by workload
}

func newEvents(upstream *upstream, core *admission.Core, sidecar bypass.Sidecar, log *slog.Logger) *events {
	return &events{
		upstream: upstream, core: core, log: log,
		manager: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: sidecar.Namespace, Name: sidecar.Pod},
		queue:   make(chan *corev1.Event, maxQueuedEvents), owners: map[string]corev1.ObjectReference{},
	}
}

// noteOwner is called for a create whose caller the API server has not turned away.
func (e *events) noteOwner(workload, namespace string, pod *corev1.Pod) {
	if len(pod.OwnerReferences) == 0 {
		e.noteOwnerless(workload, namespace)
		return
	}
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &pod.OwnerReferences[0])
	if len(owner.APIVersion)+len(owner.Kind)+len(owner.Name)+len(owner.UID) > 1024 {
		return // no real object
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.owners[workload] = corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID,
	}
}

func (e *events) noteOwnerless(workload, namespace string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, ok := e.owners[workload]; !ok && namespace != unnamed {
		e.owners[workload] = corev1.ObjectReference{APIVersion: "v1", Kind: namespaceKind, Namespace: namespace, Name: namespace}
	}
}

// preferManager moves an Event from the namespace to the manager's pod. kubectl describe finds it only by that pod's UID.
func (e *events) preferManager(ctx context.Context, event *corev1.Event) {
	if event.InvolvedObject.Kind != namespaceKind || event.Namespace != e.manager.Namespace || e.manager.Name == "" {
		return
	}
	if e.manager.UID == "" {
		pod, _, err := e.upstream.own.Find(ctx, e.manager.Namespace, e.manager.Name)
		if err != nil {
			return
		}
		e.manager.UID = pod.UID
	}
	event.InvolvedObject, event.GenerateName = e.manager, e.manager.Name+"-rmproxy-"
}

func (e *events) Changed(workload string, change breaker.Change) {
	e.mu.Lock()
	owner, ok := e.owners[workload]
	e.mu.Unlock()
	if !ok {
		return
	}
	kind, now := eventKinds[change.To], metav1.Now()
	message := fmt.Sprintf("Workload %s: %s", workload, kind.text)
	if change.To == breaker.Open {
		message += fmt.Sprintf(" for %v", change.Cooldown.Round(time.Second))
	}
	if e.core.Observing() {
		message += " (observe mode: not enforced)"
	}
	select {
	case e.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: owner.Namespace, GenerateName: strings.ToLower(owner.Name) + "-rmproxy-"},
		InvolvedObject: owner, Type: kind.kind, Reason: kind.reason, Message: message + ". Cause: " + change.Cause,
		Source: corev1.EventSource{Component: "rmproxy"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}:
	default:
	}
}

func (e *events) Forgotten(workload string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.owners, workload)
}

func (*events) Decided(admission.Ruling)   {}
func (*events) Judged(admission.Judgement) {}

func (e *events) run(ctx context.Context) {
	pace, forbiddenAt := rate.NewLimiter(1, 10), map[string]time.Time{}
	for {
		var event *corev1.Event
		select {
		case event = <-e.queue:
		case <-ctx.Done():
			return
		}
		refusedAt, refused := forbiddenAt[event.Namespace]
		if refused && time.Since(refusedAt) < forbiddenPause || pace.Wait(ctx) != nil {
			continue
		}
		e.preferManager(ctx, event)
		err := e.upstream.own.REST.Post().Namespace(event.Namespace).Resource("events").Body(event).
			Timeout(eventTimeout).MaxRetries(0).Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			forbiddenAt[event.Namespace] = time.Now()
			if !refused {
				e.log.Warn("cannot write events, and will go on without", "namespace", event.Namespace, "cause", explain.Error(err))
			}
		}
	}
}
