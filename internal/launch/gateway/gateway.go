// Package gateway is the proxy as the chart's Deployment runs it. Every pod forwards the managers'
// traffic. The one that holds a Lease decides on all creates, and keeps its state in a Secret for the next.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/launch/issuer"
	"github.com/rmproxy/rmproxy/internal/launch/objects"
	"github.com/rmproxy/rmproxy/internal/server"
)

// Options are the chart's arguments.
type Options struct {
	// Deployment also names the Lease, and with "-state" the Secret.
	Deployment objects.Name
	Pod, IP    string
	// PeerListen is where this pod takes creates while it is in charge.
	PeerListen string
	// Namespaces are where it may watch pods. "" stands for all.
	Namespaces []string
	// Certificate has no Secret if the configuration names files.
	Certificate issuer.Options
}

type gateway struct {
	options  Options
	cfg      *config.Config
	upstream *rest.Config
	client   *rest.RESTClient
	lease    *lease
	pairFile string
	log      *slog.Logger
}

// Run serves until ctx ends.
func Run(ctx context.Context, cfg *config.Config, options Options, log *slog.Logger) error {
	g, err := newGateway(cfg, options, log)
	if err != nil {
		return err
	}
	relay, err := newRelay(g.upstream, g.lease, log)
	if err != nil {
		return err
	}
	way := server.Entrance{Handler: relay, Finish: relay.finish}
	if options.Certificate.Secret.Name != "" {
		own, err := issuer.Start(ctx, g.client, options.Certificate, log)
		if err != nil {
			return err
		}
		way.Certificate = own.Certificate
	}
	entrance, err := server.StartEntrance(cfg, way, log)
	if err != nil {
		return err
	}

	// The entrance closes first, while its last creates can still be decided.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var closing sync.WaitGroup
	var entranceErr error
	closing.Go(func() {
		defer stop()
		select {
		case <-ctx.Done():
			log.Info("stopping")
		case <-entrance.Failed():
		case <-serving.Done():
		}
		entranceErr = entrance.Close()
	})
	for err == nil && serving.Err() == nil {
		err = g.takeTurn(serving)
	}
	stop()
	closing.Wait()
	return errors.Join(err, entranceErr)
}

func newGateway(cfg *config.Config, options Options, log *slog.Logger) (*gateway, error) {
	_, port, err := net.SplitHostPort(options.PeerListen)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--peer-listen: %w", err)
	case options.Pod == "" || net.ParseIP(options.IP) == nil:
		return nil, fmt.Errorf("got the pod %q at %q, want its name and IP address from the downward API", options.Pod, options.IP)
	case cfg.State.File == "":
		return nil, errors.New("state.file is missing: the gateway hands that on")
	}
	g := &gateway{options: options, cfg: cfg, pairFile: filepath.Join(filepath.Dir(cfg.State.File), "peer.pem"), log: log}
	if g.upstream, err = kube.LoadUpstream(cfg.Kubernetes.Kubeconfig); err != nil {
		return nil, err
	}
	client, err := kube.NewClient(g.upstream)
	if err != nil {
		return nil, err
	}
	// Creates carry tokens, so the pods speak TLS to each other, under a CA that the Lease gives.
	pair, err := server.NewPair("rmproxy gateway", net.ParseIP(options.IP))
	if err != nil {
		return nil, err
	}
	_, ca, err := server.ParsePair(pair)
	g.client = client.REST
	g.lease = newLease(g.client, options.Deployment, peer{options.Pod, net.JoinHostPort(options.IP, port), string(ca)}, log)
	return g, errors.Join(err, os.WriteFile(g.pairFile, pair, 0o600))
}

// takeTurn stands by until this pod has the lease, and is then in charge until it loses that or ctx ends.
func (g *gateway) takeTurn(ctx context.Context) error {
	standby, err := server.StartStandby(g.cfg, func() string { return g.lease.holder().pod }, g.log)
	if err != nil {
		return err
	}
	acquired, resumed := g.lease.acquire(ctx)
	if !acquired {
		return standby.Close()
	}
	held, release := g.lease.hold()
	defer release()
	term, end := context.WithCancel(held)
	defer end()
	defer context.AfterFunc(ctx, end)()

	state := &vault{
		client: g.client, name: objects.Name{Namespace: g.options.Deployment.Namespace, Name: g.options.Deployment.Name + "-state"},
		file: g.cfg.State.File, confirm: g.lease.renew, log: g.log,
	}
	loaded := state.load(term, resumed)
	if err := standby.Close(); err != nil || !loaded {
		return err
	}
	s, err := server.Start(g.configure(), server.Options{
		Kubernetes: g.upstream, Name: g.options.Deployment.String(), Namespaces: g.options.Namespaces, StateCopy: state, Log: g.log,
	})
	if err != nil {
		return err
	}
	g.log.Info("this pod is in charge")
	defer state.follow(held)()
	select {
	case <-term.Done():
	case <-s.Failed():
	}
	if held.Err() == nil && g.endsForGood(held) {
		return s.Close()
	}
	g.log.Info("handing over")
	return s.HandOver()
}

// configure reads the file again, since a standby does not follow it.
func (g *gateway) configure() *config.Config {
	path, _ := g.cfg.Source()
	if fresh, err := config.Load(path); err == nil { // otherwise the server's reload says what is wrong
		g.cfg = fresh
	}
	return g.cfg.Overruled(func(cfg *config.Config) {
		cfg.Kubernetes.Listen, cfg.Kubernetes.TLSCert, cfg.Kubernetes.TLSKey = g.options.PeerListen, g.pairFile, g.pairFile
	})
}

type deployment struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas int `json:"replicas"`
	} `json:"spec"`
}

func readDeployment(ctx context.Context, client *rest.RESTClient, name objects.Name) (*deployment, error) {
	return objects.Get[deployment](ctx, client, name.Path("/apis/apps/v1", "deployments"))
}

// endsForGood says that no pod will come to look after those that are parked.
func (g *gateway) endsForGood(ctx context.Context) bool {
	d, err := readDeployment(ctx, g.client, g.options.Deployment)
	if err != nil {
		return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
	}
	return d.Metadata.DeletionTimestamp != nil || d.Spec.Replicas == 0
}
