package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sync/errgroup"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/state"
	"github.com/rmproxy/rmproxy/internal/telemetry"
)

// This file has what a gateway needs to run as several pods, of which one is in charge.

const (
	// arrivalTime lets the creates that have a connection reach their line, and lineTime lets them leave it.
	arrivalTime, lineTime = 250 * time.Millisecond, 2 * time.Second
)

// A StateCopy keeps the state file somewhere that outlasts the host.
type StateCopy interface {
	// Flush returns once the copy is as the file is now.
	Flush(context.Context) error
	// Fault says why it is not being kept, or is "".
	Fault() string
}

func (s *Server) flushState(ctx context.Context) error {
	if err := s.state.Flush(ctx); err != nil || s.stateCopy == nil {
		return err
	}
	return s.stateCopy.Flush(ctx)
}

// newBare returns a server with no front and no state.
func newBare(cfg *config.Config, log *slog.Logger) *Server {
	s := &Server{log: log, core: admission.New(cfg.Policy, log), stopTracing: func() {}, reloader: &reloader{log: log}}
	s.makeRoom()
	s.state, _ = state.Open("", s.core, log) // with no file it cannot fail
	s.serving, s.failed = errgroup.WithContext(context.Background())
	return s
}

// An Entrance is where managers reach a gateway's pod.
type Entrance struct {
	Handler http.Handler
	// Certificate, if set, takes the place of the configuration's files.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Finish returns once the requests that must not be cut off have been answered.
	Finish func()
}

// StartEntrance serves on kubernetes.listen.
func StartEntrance(cfg *config.Config, e Entrance, log *slog.Logger) (*Server, error) {
	limitMemory(memlimit.FromCgroup, log)
	s := newBare(cfg, log)
	s.finish = e.Finish
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: e.Certificate}
	var err error
	if e.Certificate == nil {
		if tlsConfig, err = s.reloader.serveCertificate(cfg.Kubernetes.TLSCert, cfg.Kubernetes.TLSKey); err != nil {
			return nil, err
		}
	}
	at, err := s.listen("entrance", cfg.Kubernetes.Listen)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.reloader.follow())
	s.serveHTTP(at, tlsConfig, e.Handler)
	return s, nil
}

// StartStandby serves the admin routes of a pod that has no workloads, and names the one that has.
func StartStandby(cfg *config.Config, inCharge func() string, log *slog.Logger) (*Server, error) {
	s := newBare(cfg, log)
	health := func() admission.Health { return admission.Health{Standby: true, InCharge: inCharge()} }
	handler, err := admin.New(admin.Options{
		Core: s.core, TokenFile: cfg.Admin.TokenFile, Metrics: telemetry.NewMetrics(s.core, health), Health: health, Log: log,
	})
	if err != nil {
		return nil, err
	}
	at, err := s.listen(adminName, cfg.Admin.Listen)
	if err != nil {
		return nil, err
	}
	s.serveHTTP(at, nil, handler)
	return s, nil
}

// Failed is closed when a listener has failed. Close then says why.
func (s *Server) Failed() <-chan struct{} { return s.failed.Done() }

// HandOver is Close for a server whose state another takes up. Parked pods stay parked, and a new
// create finds no listener, so that it can be sent to the other.
func (s *Server) HandOver() error {
	s.succeeded = true
	for _, at := range s.sockets {
		if at.name != adminName {
			_ = at.Close()
		}
	}
	time.Sleep(arrivalTime)
	waits := func(w admission.Status) bool { return w.Waiting > 0 }
	for began := time.Now(); time.Since(began) < lineTime && slices.ContainsFunc(s.Workloads(), waits); {
		time.Sleep(arrivalTime)
	}
	return s.Close()
}
