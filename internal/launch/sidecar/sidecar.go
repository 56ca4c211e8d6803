// Package sidecar is the proxy as an injected container runs it. The manager cannot start
// before it, so it goes on despite all that it can do without.
package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/server"
)

// Options are the injected container's arguments.
type Options struct {
	Manager             inject.Manager
	Listen, AdminListen string
	// Ordinary says that the kubelet does not know this container to be a sidecar.
	Ordinary bool
	// PodFinishes says that the pod is meant to end, which an ordinary sidecar could keep it from.
	PodFinishes bool
	// Supervised says that this process is the child of an ordinary sidecar's first.
	Supervised bool
	// SparkLimitLifted says that the driver in this pod will not give up by itself.
	SparkLimitLifted bool
	// TrustInMemory says that a token in the trust directory would reach no disk.
	TrustInMemory bool
}

// Run serves until ctx ends.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	upstream, accountDir, err := findUpstream()
	if err != nil {
		return fmt.Errorf("reading the pod's service account: %w", err)
	}
	namespace, name := os.Getenv(inject.PodNamespaceVariable), os.Getenv(inject.PodNameVariable)
	client, err := kube.NewClient(upstream)
	if err != nil {
		return err
	}
	hasToken := accountDir == inject.AccountDir
	switch {
	case options.Supervised:
		ctx = untilClosed(ctx, os.Stdin)
	case options.Ordinary:
		ctx, stop := outlastOthers(ctx, podReader(client, namespace, name), log)
		defer stop()
		if options.PodFinishes && !hasToken {
			log.Warn("without a token the proxy cannot see the pod finish, so it will end first", "after", leaveAfter.String())
			defer time.AfterFunc(leaveAfter, stop).Stop()
		}
		return superviseSelf(ctx, log)
	}
	if !hasToken {
		log.Warn("the pod has no service account token: the proxy forwards, but sees no failed start")
	}
	var pair string
	if options.Manager == inject.Client {
		pair = filepath.Join(inject.StateDir, "tls.pem")
		account := mirror{accountDir: accountDir, trustDir: inject.TrustDir, copies: options.TrustInMemory}
		if err := prepareTrust(pair, account); err != nil {
			return fmt.Errorf("making the manager trust the proxy: %w", err)
		}
		go account.follow(ctx, log)
	}
	cfg := configure(filepath.Join(inject.ConfigDir, inject.ConfigFile), pair, options, log)
	serving := server.Options{Kubernetes: upstream, Manager: string(options.Manager), PodNamespace: namespace, PodName: name, Log: log}
	if options.SparkLimitLifted {
		serving.EndDriver = (&driverPod{client: client, namespace: namespace, name: name, log: log}).end
	}
	return server.Run(ctx, cfg, serving)
}

// configure reads the file, and overrules the keys that the pod's layout decides.
func configure(path, tlsPair string, options Options, log *slog.Logger) *config.Config {
	cfg, err := config.Load(path)
	if err != nil {
		log.Error("bad configuration: the proxy only observes until it is mended", "cause", err.Error())
		cfg = config.Observing(path)
	}
	return cfg.Overruled(func(cfg *config.Config) {
		cfg.Kubernetes.Listen, cfg.Kubernetes.TLSCert, cfg.Kubernetes.TLSKey = options.Listen, tlsPair, tlsPair
		cfg.YARN.Scheduler, cfg.YARN.REST, cfg.Mesos.Masters = nil, nil, nil
		cfg.Admin.Listen = options.AdminListen
		cfg.State.File = filepath.Join(inject.StateDir, "state.json")
		// One file serves every namespace, and not each of them has the Secret.
		if cfg.Admin.TokenFile != "" {
			if _, err := admin.ReadToken(cfg.Admin.TokenFile); err != nil {
				log.Warn("no admin token: changes are taken only from loopback", "cause", err.Error())
				cfg.Admin.TokenFile = ""
			}
		}
	})
}

// Await returns once the admin listener at the address answers. It is the container's probe,
// and as a postStart hook it holds back the containers that come after the proxy.
func Await(ctx context.Context, address string) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, inject.AwaitTimeout, true, func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
		if err != nil {
			return false, err
		}
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK, nil
	})
	if err != nil {
		return fmt.Errorf("the proxy does not answer on %s: %w", address, err)
	}
	return nil
}
