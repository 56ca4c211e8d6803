package server

import (
	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/fleet"
)

// setFleet puts a [fleet] table into force.
func (s *Server) setFleet(cfg config.Fleet) {
	old := s.fleet.Load()
	if old != nil && old.Config() == cfg {
		return
	}
	var next *fleet.Fleet
	if cfg.URL == "" {
		s.core.SetFleet(nil)
	} else {
		next = fleet.Open(cfg, s.log)
		s.core.SetFleet(next)
	}
	s.fleet.Store(next)
	if old != nil {
		old.Close()
	}
}

func (s *Server) fleetHealth(health *admin.Health) {
	if f := s.fleet.Load(); f != nil {
		health.Fleet = new(f.Status())
	}
}
