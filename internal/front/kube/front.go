// Package kube is the Kubernetes front. It picks pod and Job creates out of a job manager's
// traffic, names their workload, and follows each pod to its outcome on a watch of
// its own.
package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/bypass"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// Options are what a front needs.
type Options struct {
	Upstream       *rest.Config
	Core           *admission.Core
	WorkloadLabels []string
	// Exposed says that the listener is not on loopback, so callers must be checked.
	Exposed bool
	// Secret, if set, is a bearer token that stands for Upstream's own credentials.
	Secret  string
	Sidecar bypass.Sidecar
	// Name is what this proxy's parked pods know it by, and Namespace is where it looks for them first.
	Name, Namespace string
	// Steering says when a node is avoided.
	Steering blame.Cluster
	Log      *slog.Logger
}

// Front implements proxy.Front for the Kubernetes API.
type Front struct {
	core           *admission.Core
	workloadLabels []string
	upstream       *upstream
	watchers       *podwatch.Watchers
	lot, jobLot    *parking.Lot
	slots          *slots
	siblings       siblings
	steering       blame.Cluster
	bypass         *bypass.Detector
	events         *events
	callers        *callers              // nil on loopback
	unanswered     *cache.LRUExpireCache // of *unanswered, by the create's key
	orphans        *cache.LRUExpireCache // the UIDs of parked pods that were found before any create claimed them
	repeats        *rate.Limiter
	log            *slog.Logger

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a front. It opens no connection.
func New(options Options) (*Front, error) {
	upstream, err := newUpstream(options.Upstream)
	if err == nil && options.Secret != "" {
		err = upstream.lendCredentials(options.Upstream, options.Secret)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the API server's client: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	f := &Front{
		core:           options.Core,
		workloadLabels: options.WorkloadLabels,
		upstream:       upstream,
		bypass:         bypass.New(options.Sidecar, upstream.own, options.Log),
		events:         newEvents(upstream, options.Core, options.Sidecar, options.Log),
		unanswered:     cache.NewLRUExpireCache(maxUnanswered),
		orphans:        cache.NewLRUExpireCache(maxUnanswered),
		repeats:        rate.NewLimiter(repeatsPerSecond, repeatBurst),
		slots:          newSlots(options.Exposed),
		log:            options.Log,
		ctx:            ctx,
		cancel:         cancel,
	}
	f.watchers = podwatch.New(ctx, upstream.own, f.startOfJobPod, options.Log)
	f.steering = options.Steering
	f.steering.Hindsight = true
	f.lot = parking.New(ctx, parking.Options{Proxy: options.Name, Client: upstream.own, Adopt: f.adoptParked, Log: options.Log})
	f.jobLot = parking.New(ctx, parking.Options{Proxy: options.Name, Client: upstream.own.Of(podwatch.Job), Adopt: f.adoptParked, Log: options.Log})
	f.notice(options.Namespace)
	if options.Exposed || options.Secret != "" { // exec shares loopback with the machine's other users
		f.callers = newCallers(upstream, options.Secret)
	}
	f.core.AddObserver(f.events)
	f.running.Go(func() { f.events.run(ctx) })
	f.running.Go(func() { f.bypass.Run(ctx) })
	return f, nil
}

// FindParked begins to look after parked pods. Call it once any state has been restored.
func (f *Front) FindParked() {
	f.running.Go(f.lot.Run)
	f.running.Go(f.jobLot.Run)
}

func (f *Front) notice(namespace string) {
	f.lot.Notice(namespace)
	f.jobLot.Notice(namespace)
}

// lotOf returns the lot that a pod, or a Job's stand-in, is kept in.
func (f *Front) lotOf(pod *corev1.Pod) *parking.Lot {
	if batch.IsStandIn(pod) {
		return f.jobLot
	}
	return f.lot
}

// ReleaseParked is for a proxy that stops: it lifts every gate, and parks no more.
func (f *Front) ReleaseParked() {
	f.core.StopParking()
	var emptying sync.WaitGroup
	emptying.Go(f.jobLot.Empty)
	f.lot.Empty()
	emptying.Wait()
}

// ProxyConfig sets up a proxy for this front.
func (f *Front) ProxyConfig() proxy.Config {
	return front.ProxyConfig(f.core, proxy.Config{
		Upstream: f.upstream.url, Front: f, Transport: f.upstream.forward, UpgradeTransport: f.upstream.upgrade, Log: f.log,
	})
}

// Close ends the watches. Pods that are still parked stay so.
func (f *Front) Close() {
	f.cancel()
	f.core.StopParking()
	f.watchers.Wait()
	f.running.Wait()
	f.upstream.closeIdleConnections()
}

// WatchHealth counts the pod watches that work, and those that are down.
func (f *Front) WatchHealth() (up, down int) { return f.watchers.Health() }

// Bypass names the likely setting if the manager creates workers without the proxy, and is "" if not.
func (f *Front) Bypass() string { return f.bypass.Advice() }

// IsCreate picks the POSTs and applies that would store a pod or a Job. Those of a
// caller whom the API server refuses are left for it to answer.
func (f *Front) IsCreate(r *http.Request) bool {
	t, ok := targetOf(r.URL.Path)
	if !ok {
		return false
	}
	f.notice(t.namespace) // a manager that comes back only watches
	posts := r.Method == http.MethodPost && t.name == ""
	if !posts && !t.isApply(r) || r.URL.RawQuery != "" && r.URL.Query().Has("dryRun") || !posts && !f.applyMatters(r, t) {
		return false
	}
	return f.callers == nil || !f.callers.refused(r, t)
}

// Error is a Kubernetes Status.
func (f *Front) Error(status int, message string) *proxy.Answer {
	return statusAnswer(status, message, nil)
}
