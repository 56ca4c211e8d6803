package server

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/rmproxy/rmproxy/internal/config"
)

// Run serves until ctx ends or a listener fails. SIGHUP has the files read at once, changed or not.
func Run(ctx context.Context, cfg *config.Config, options Options) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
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
