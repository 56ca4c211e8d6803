package server

import (
	"cmp"
	"crypto/tls"
	"os"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/front/kube/bypass"
	"github.com/rmproxy/rmproxy/internal/state"
)

func (s *Server) startKubernetes(cfg config.Kubernetes, options Options) (err error) {
	upstream := options.Kubernetes
	if upstream == nil {
		if upstream, err = kube.LoadUpstream(cfg.Kubeconfig); err != nil {
			return err
		}
	}
	at, err := s.listen("kubernetes", cfg.Listen)
	if err != nil {
		return err
	}
	var tlsConfig *tls.Config
	scheme := "https"
	switch {
	case options.Secret != "": // client-go sends no token over HTTP
		tlsConfig, s.endpoints.KubernetesCA, err = privateCertificate(at)
	case cfg.TLSCert != "":
		tlsConfig, err = s.reloader.serveCertificate(cfg.TLSCert, cfg.TLSKey)
	default:
		scheme = "http"
	}
	if err != nil {
		return err
	}
	s.endpoints.Kubernetes = scheme + "://" + at.local().String()
	front, err := kube.New(kube.Options{
		Upstream: upstream, Core: s.core, WorkloadLabels: cfg.WorkloadLabels,
		Exposed: !at.onLoopback(), Secret: options.Secret, Log: s.log,
		Name: cmp.Or(options.Name, proxyName(at)), Namespace: options.PodNamespace, Steering: cfg.Steering,
		Sidecar: bypass.Sidecar{Manager: options.Manager, Namespace: options.PodNamespace, Pod: options.PodName, URL: s.endpoints.Kubernetes},
	})
	if err != nil {
		return err
	}
	s.kube, s.fronts = front, append(s.fronts, front.Close)
	s.closers = append(s.closers, func() { // after the last create, and before the state is saved
		if !s.succeeded {
			front.ReleaseParked()
		}
	})
	s.state.Keep(kube.Name, front, state.BeforeCore)
	return s.serveProxy(at, tlsConfig, front.ProxyConfig())
}

// proxyName is the same after a restart, and no two proxies have it at one time. A pod's host name is its own.
func proxyName(at *socket) string {
	host, _ := os.Hostname()
	return host + "/" + at.Addr().String()
}
