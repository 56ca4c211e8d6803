package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
	"github.com/rmproxy/rmproxy/internal/front/yarn/rest"
	"github.com/rmproxy/rmproxy/internal/front/yarn/scheduler"
	"github.com/rmproxy/rmproxy/internal/state"
)

// tokenFileVariable is set by the NodeManager in every container.
const tokenFileVariable = "HADOOP_TOKEN_FILE_LOCATION"

// SharedMemory outlives a process, and is on no disk.
const SharedMemory = "/dev/shm"

// MastersEnded has Close leave nothing in SharedMemory. A master that is killed does not unregister.
func (s *Server) MastersEnded() {
	if s.scheduler != nil {
		s.scheduler.MastersEnded()
	}
}

// startScheduler puts one front behind all the listeners, because an application
// keeps its state when it fails over from one ResourceManager to another.
func (s *Server) startScheduler(cfg config.YARN, options Options) error {
	if len(cfg.Scheduler) == 0 {
		return nil
	}
	keys, err := s.loadKeys(cfg.TokenFile)
	if err != nil {
		return err
	}
	if options.AskNode == nil {
		options.AskNode = hrpc.Ask
	}
	front := scheduler.New(scheduler.Options{
		Core: s.core, Keys: keys, AskNode: options.AskNode, NotesIn: options.NotesIn,
		Profile: cmp.Or(options.Profile, admission.Generic), Settings: scheduler.Settings(cfg.Settings), Log: s.log,
	})
	s.scheduler, s.fronts = front, append(s.fronts, front.Close)
	s.state.Keep(scheduler.Name, front, state.AfterCore)
	for _, route := range cfg.Scheduler {
		at, err := s.listen("yarn.scheduler", route.Listen)
		if err != nil {
			return err
		}
		if err := at.checkUpstream(&url.URL{Host: route.Upstream}); err != nil {
			return err
		}
		relay := hrpc.New(hrpc.Options{
			Upstream: route.Upstream, Dial: options.DialScheduler, Keys: keys,
			Handler: front.Handle, Unreadable: front.Unreadable, Farewell: front.Farewell, Log: s.log,
		})
		s.closers = append(s.closers, relay.Close)
		s.endpoints.Schedulers = append(s.endpoints.Schedulers, at.local().String())
		s.serve(at, relay.Serve, slog.String("upstream", route.Upstream))
	}
	return nil
}

// loadKeys insists only on a file that the user named: most clusters need none.
func (s *Server) loadKeys(path string) (*hrpc.Keyring, error) {
	keys := new(hrpc.Keyring)
	if path != "" {
		if err := keys.LoadFile(path, scheduler.TokenKind); err != nil {
			return nil, fmt.Errorf("yarn.token_file: %w", err)
		}
	} else if path := os.Getenv(tokenFileVariable); path != "" {
		if err := keys.LoadFile(path, scheduler.TokenKind); err != nil {
			s.log.Warn("cannot read $"+tokenFileVariable+": an application is guarded only if hadoop.rpc.protection is authentication", "cause", err.Error())
		}
	}
	return keys, nil
}

func (s *Server) startREST(routes []config.Route) error {
	upstreams := make([]*url.URL, len(routes))
	for i, route := range routes {
		u, err := url.Parse(route.Upstream)
		if err != nil {
			return fmt.Errorf("yarn.rest.upstream: %w", err)
		}
		upstreams[i] = &url.URL{Scheme: u.Scheme, Host: u.Host}
	}
	register := rest.NewRegister()
	for i, route := range routes {
		at, err := s.listen("yarn.rest", route.Listen)
		if err != nil {
			return err
		}
		front := rest.New(rest.Options{
			Upstream: upstreams[i], Peers: upstreams, Register: register, Core: s.core, Exposed: !at.onLoopback(), Log: s.log,
		})
		s.fronts = append(s.fronts, front.Close)
		s.endpoints.REST = append(s.endpoints.REST, at.local().String())
		if err := s.serveProxy(at, nil, front.ProxyConfig()); err != nil {
			return err
		}
	}
	return nil
}
