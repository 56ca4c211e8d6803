// Package server puts the parts together into a running proxy.
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/fleet"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/front/yarn/scheduler"
	"github.com/rmproxy/rmproxy/internal/state"
	"github.com/rmproxy/rmproxy/internal/telemetry"
)

// Options are what a server needs beside its configuration.
type Options struct {
	// Kubernetes is the API server. If it is nil, the configuration names it.
	Kubernetes *rest.Config
	// Secret, if set, is a bearer token whose caller borrows the proxy's own Kubernetes
	// credentials. The front then serves HTTPS, with a certificate made for this process.
	Secret string
	// Profile is that of the YARN masters, whose calls do not show what they are.
	Profile admission.Profile
	// Manager is the kind of job manager that shares the proxy's pod: "flink", "spark" or
	// "client". With "" the proxy is no sidecar, and does not look for workers that went past it.
	Manager string
	// PodNamespace and PodName are that pod's, from the downward API. Its labels and UID
	// say which workers are the manager's; reading them takes only the right to list pods.
	PodNamespace, PodName string
	// EndDriver is set if Spark's limit on failed executors was lifted, so that spark.give_up_after holds.
	EndDriver EndDriver
	// Name, if set, is what parked pods know the proxy by, so that it can move to another host.
	Name string
	// Namespaces are searched for parked pods at once. "" stands for all.
	Namespaces []string
	// StateCopy, if set, has each pause, resume and reset before that is answered.
	StateCopy StateCopy
	// RemoteOwner is set beside a YARN master.
	RemoteOwner *RemoteOwner
	// NotesIn is SharedMemory if another process may take over this one's YARN masters.
	NotesIn string
	// Listen, if set, opens each listener in place of the operating system. Its Addr must be a *net.TCPAddr.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	Log    *slog.Logger

	// These, if set, stand in for the network to YARN's schedulers, its NodeManagers and Mesos' masters.
	DialScheduler func(ctx context.Context, network, address string) (net.Conn, error)
	AskNode       scheduler.AskNode
	Mesos         http.RoundTripper
}

// Endpoints say where a process on this host reaches a server.
type Endpoints struct {
	// Admin and Kubernetes are URLs. The second is empty if that front does not run.
	Admin, Kubernetes string
	// KubernetesCA is what to trust, in PEM, if the front made its own certificate.
	KubernetesCA []byte
	// Schedulers and REST hold HOST:PORT of each YARN listener, in the configuration's order.
	Schedulers, REST []string
	// Mesos is HOST:PORT, or empty if that front does not run.
	Mesos string
}

const adminName = "admin"

// Server is a proxy with its listeners open.
type Server struct {
	log        *slog.Logger
	core       *admission.Core
	open       func(ctx context.Context, network, address string) (net.Listener, error) // nil for the usual way
	sockets    []*socket
	capacity   capacity
	frontCrowd crowd // of all the HTTP fronts together
	endpoints  Endpoints
	metrics    *telemetry.Metrics
	reloader   *reloader
	state      *state.Keeper
	kube       *kube.Front      // nil if that front does not run
	scheduler  *scheduler.Front // likewise

	fleet       atomic.Pointer[fleet.Fleet] // nil if there is no fleet limit
	fleetConfig config.Fleet
	stopTracing func()

	serving *errgroup.Group
	failed  context.Context // ends when a listener fails
	closers []func()        // run last to first
	// fronts are closed after the state has been saved, since that ends their starts.
	fronts []func()

	// For a gateway's pods.
	finish    func()
	stateCopy StateCopy
	succeeded bool // another server takes the parked pods over
}

// Start opens the listeners. It does not need the upstreams to be up.
func Start(cfg *config.Config, options Options) (*Server, error) {
	s := &Server{log: options.Log, core: admission.New(cfg.Policy, options.Log), stateCopy: options.StateCopy, open: options.Listen}
	s.makeRoom()
	tracer, stopTracing := telemetry.NewTracer(cfg.Tracing.Endpoint, s.log)
	s.core.SetTracer(tracer)
	s.core.SetObserving(cfg.Mode == config.Observe)
	s.stopTracing, s.metrics = stopTracing, telemetry.NewMetrics(s.core, s.health)
	var err error
	if s.state, err = state.Open(cfg.State.File, s.core, s.log); err != nil {
		stopTracing()
		return nil, err
	}
	s.reloader = newReloader(cfg, s.apply, s.log)
	s.serving, s.failed = errgroup.WithContext(context.Background())
	if err := s.start(cfg, options); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(cfg *config.Config, options Options) error {
	s.setFleet(cfg.Fleet)
	s.closers = append(s.closers, func() { s.setFleet(config.Fleet{}) })
	if cfg.ServesKubernetes() {
		if err := s.startKubernetes(cfg.Kubernetes, options); err != nil {
			return err
		}
	}
	if err := s.startScheduler(cfg.YARN, options); err != nil {
		return err
	}
	if err := s.startREST(cfg.YARN.REST); err != nil {
		return err
	}
	if err := s.startMesos(cfg.Mesos, options.Mesos); err != nil {
		return err
	}
	s.closers = append(s.closers, s.reloader.follow())
	// Last, because its answering is what says that the proxy is ready.
	at, err := s.listen(adminName, cfg.Admin.Listen)
	if err != nil {
		return err
	}
	s.endpoints.Admin = "http://" + at.local().String()
	sharedHost, ownMetrics := sharing(cfg, options)
	handler, err := admin.New(admin.Options{
		SharedHost: sharedHost, OwnMetrics: ownMetrics,
		Core: s.core, TokenFile: cfg.Admin.TokenFile, TraceUI: cfg.Tracing.UIURL, Metrics: s.metrics, Health: s.health, Log: s.log,
		Store: s.flushState,
	})
	if err != nil {
		return err
	}
	s.state.Start()
	if s.kube != nil {
		s.kube.FindParked()
		s.kube.FindParkedIn(options.Namespaces)
	}
	s.startDeadline(cfg.Spark.GiveUpAfter, options.EndDriver)
	s.serveOwner(options.RemoteOwner, handler)
	s.serveHTTP(at, nil, handler)
	return nil
}

// apply puts into force the keys that need no restart.
func (s *Server) apply(cfg *config.Config) error {
	s.setFleet(cfg.Fleet)
	if err := s.core.SetPolicies(cfg.Policy); err != nil {
		return err
	}
	s.core.SetObserving(cfg.Mode == config.Observe)
	s.metrics.Reloaded()
	return nil
}

func (s *Server) health() admission.Health {
	health := admission.Health{Observing: s.core.Observing(), StateError: s.state.Fault()}
	if err := s.reloader.err(); err != nil {
		health.ReloadError = err.Error()
	}
	if s.stateCopy != nil {
		health.StateError = cmp.Or(health.StateError, s.stateCopy.Fault())
	}
	if f := s.fleet.Load(); f != nil {
		health.Fleet = new(f.Status())
	}
	if s.kube != nil {
		health.WatchesUp, health.WatchesDown = s.kube.WatchHealth()
		health.Bypass = s.kube.Bypass()
	}
	return health
}

// Endpoints returns the addresses of the listeners.
func (s *Server) Endpoints() Endpoints { return s.endpoints }

// Used reports whether any client has connected to a front.
func (s *Server) Used() bool {
	return slices.ContainsFunc(s.sockets, func(at *socket) bool { return at.name != adminName && at.name != ownerName && at.used.Load() })
}

// Workloads describes every workload.
func (s *Server) Workloads() []admission.Status { return s.core.Statuses() }

// Close answers the creates that wait, finishes those that were sent, and then ends
// all other traffic. It returns the error of a listener that failed.
func (s *Server) Close() error {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
	s.state.Close()
	for _, closeFront := range s.fronts {
		closeFront()
	}
	s.closers, s.fronts = nil, nil
	s.stopTracing()
	for _, at := range s.sockets {
		_ = at.Close() // in case it was never served
	}
	return s.serving.Wait()
}

// serve runs a server whose serve function returns nil once it is closed.
func (s *Server) serve(at *socket, serve func(net.Listener) error, attrs ...slog.Attr) {
	s.serving.Go(func() error {
		if err := serve(at); err != nil {
			return fmt.Errorf("serving %s: %w", at.name, err)
		}
		return nil
	})
	s.log.LogAttrs(context.Background(), slog.LevelInfo, "listening",
		append([]slog.Attr{slog.String("listener", at.name), slog.String("address", at.Addr().String())}, attrs...)...)
}

// Run serves until ctx ends or a listener fails. SIGHUP has the files read at once, changed or not.
func Run(ctx context.Context, cfg *config.Config, options Options) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	limitMemory(memlimit.FromCgroup, options.Log)
	options.NotesIn = SharedMemory
	s, err := Start(cfg, options)
	if err != nil {
		return err
	}
	for {
		select {
		case <-reload:
			s.reloader.force()
		case <-s.failed.Done():
			return s.Close()
		case <-ctx.Done():
			s.log.Info("stopping")
			return s.Close()
		}
	}
}

// setFleet puts a [fleet] table into force. Its calls do not overlap.
func (s *Server) setFleet(cfg config.Fleet) {
	if cfg == s.fleetConfig {
		return
	}
	s.fleetConfig = cfg
	var next *fleet.Fleet
	if cfg.URL == "" {
		s.core.SetFleet(nil)
	} else {
		settings := FleetSettings(cfg)
		settings.Core = s.core
		next = fleet.Open(settings, s.log)
		s.core.SetFleet(next)
	}
	if old := s.fleet.Swap(next); old != nil {
		old.Close()
	}
}

// FleetSettings translates a parsed [fleet] table that has a URL.
func FleetSettings(cfg config.Fleet) fleet.Settings {
	store, _ := cfg.Store() // the parser has checked the URL
	return fleet.Settings{
		Name: cfg.Name, Rate: cfg.Rate, Burst: cfg.Burst, FallbackRate: cfg.FallbackRate,
		Location: fleet.Location(store), URL: cfg.URL, PasswordFile: cfg.PasswordFile, CAFile: cfg.CAFile, ReadFile: config.Read,
	}
}
