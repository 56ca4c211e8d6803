// Package bypass notices a manager's workers whose create the proxy never saw.
package bypass

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	// maxPassed and passedFor bound the names of creates whose pods the watch may yet show.
	maxPassed = 10_000
	passedFor = time.Hour

	// No verdict waits for this watch, so it asks little of the server.
	watchSpan = 5 * time.Minute
	minPause  = time.Second
	maxPause  = time.Minute

	// mendedAfter keeps the notice up for a manager that sends only some creates to the proxy.
	mendedAfter = time.Minute
)

// A Detector judges only pods that appear while it watches: older ones may have passed an earlier process.
type Detector struct {
	sidecar Sidecar
	client  podwatch.Client
	log     *slog.Logger
	passed  *cache.LRUExpireCache  // by name or generateName; "" stands for a create that was not read
	advice  atomic.Pointer[string] // nil unless the proxy is bypassed

	// Only Run uses the rest.
	loop      podwatch.Loop
	manager   *manager
	lastStray time.Time
}

// New returns a detector. It does nothing unless the proxy is a sidecar.
func New(sidecar Sidecar, client podwatch.Client, log *slog.Logger) *Detector {
	return &Detector{sidecar: sidecar, client: client, log: log, passed: cache.NewLRUExpireCache(maxPassed)}
}

// Advice names the likely setting if the manager creates workers without the proxy, and is "" if not.
func (d *Detector) Advice() string {
	if advice := d.advice.Load(); advice != nil {
		return *advice
	}
	return ""
}

// NotePassing is called before a create is sent, with its pod's name or generateName, or "" if that is not known.
func (d *Detector) NotePassing(namespace, name string) {
	if d.sidecar.Manager != "" && namespace == d.sidecar.Namespace && len(name) <= validation.DNS1123SubdomainMaxLength { // a longer one makes no pod
		d.passed.Add(name, nil, passedFor)
	}
}

func (d *Detector) hasPassed(pod *corev1.Pod) bool {
	for _, name := range []string{pod.Name, pod.GenerateName, ""} {
		if _, ok := d.passed.Get(name); ok {
			return true
		}
	}
	return false
}

// Run watches until ctx ends.
func (d *Detector) Run(ctx context.Context) {
	var looking, warned bool
	d.loop = podwatch.Loop{
		Client: d.client, Span: watchSpan, MinPause: minPause, MaxPause: maxPause, NewsOnly: true, List: d.findManager, See: d.judge,
		Sighted: func() {
			if !looking {
				d.log.Info("looking for workers that bypass the proxy", "namespace", d.sidecar.Namespace, "selector", d.loop.Scope.Selector)
			}
			looking, warned = true, false
		},
		Blinded: func(cause error) {
			if !warned {
				d.log.Warn("cannot look for workers that bypass the proxy", "cause", explain.Error(cause))
			}
			looking, warned = false, true
		},
	}
	for d.sidecar.Manager != "" && ctx.Err() == nil {
		d.loop.Step(ctx)
	}
}

// findManager reads the manager's pod. That list's version is the present, so the workers that exist need no list.
func (d *Detector) findManager(ctx context.Context) (string, error) {
	pod, version, err := d.client.Find(ctx, d.sidecar.Namespace, d.sidecar.Pod)
	if err == nil {
		d.manager = &manager{Sidecar: d.sidecar, pod: pod}
		d.loop.Scope = d.scope(d.manager.workers())
	}
	return version, err
}

func (d *Detector) judge(ctx context.Context, kind watch.EventType, worker *corev1.Pod, _ bool) error {
	if kind != watch.Added {
		return nil
	}
	bypassed := d.advice.Load() != nil
	if d.hasPassed(worker) {
		if bypassed && time.Since(d.lastStray) >= mendedAfter {
			d.advice.Store(nil)
			d.log.Info("workers pass through the proxy again")
		}
		return nil
	}
	if !d.manager.mayHaveMade(worker) {
		return nil
	}
	// Once it is known, a storm of workers must not become a storm of questions.
	if !bypassed {
		if sure, err := d.confirm(ctx, worker); err != nil || !sure {
			return err
		}
		advice := d.manager.advice()
		d.log.Warn("workers are being created without the proxy", "pod", worker.Name, "advice", advice)
		d.advice.Store(&advice)
	}
	d.lastStray = time.Now()
	return nil
}

// confirm rules out that another pod made the worker. Only Flink's do not name theirs as owner.
func (d *Detector) confirm(ctx context.Context, worker *corev1.Pod) (bool, error) {
	if !d.manager.isFlink() {
		return true, nil
	}
	jobManagers, err := d.client.List(ctx, d.scope(d.manager.flinkSelector("jobmanager")), metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return d.manager.isOnlyCreator(worker, jobManagers.Items), nil
}

func (d *Detector) scope(selector string) podwatch.Scope {
	return podwatch.Scope{Namespace: d.sidecar.Namespace, Selector: selector}
}
