package server

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/mesos"
	"github.com/rmproxy/rmproxy/internal/state"
)

func (s *Server) startMesos(cfg config.Mesos, transport http.RoundTripper) error {
	if len(cfg.Masters) == 0 {
		return nil
	}
	at, err := s.listen(mesos.Name, cfg.Listen)
	if err != nil {
		return err
	}
	var masters []*url.URL
	for _, master := range cfg.Masters {
		u, err := url.Parse(master)
		if err == nil {
			err = at.checkUpstream(u)
		}
		if err != nil {
			return fmt.Errorf("mesos.masters: %w", err)
		}
		masters = append(masters, &url.URL{Scheme: u.Scheme, Host: u.Host})
	}
	front := mesos.New(mesos.Options{Masters: masters, Core: s.core, Steering: cfg.Steering, Transport: transport, Log: s.log})
	s.fronts, s.endpoints.Mesos = append(s.fronts, front.Close), at.local().String()
	s.state.Keep(mesos.Name, front, state.AfterCore)
	err = s.serveProxy(at, nil, front.ProxyConfig())
	s.closers = append(s.closers, front.Dismiss)
	return err
}
