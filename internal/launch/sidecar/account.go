package sidecar

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/inject"
)

// mirrorInterval is well within the two minutes that a token has left, at least, when the kubelet replaces it.
const mirrorInterval = 5 * time.Second

// findUpstream returns the API server, and the directory with its CA and any token. A ServiceAccount may
// deny the pod a token after the sidecar was added, and the manager must start all the same.
func findUpstream() (upstream *rest.Config, dir string, err error) {
	upstream, err = rest.InClusterConfig()
	ca := filepath.Join(inject.ClusterDir, caFile)
	if _, noCA := os.Stat(ca); !errors.Is(err, fs.ErrNotExist) || noCA != nil {
		return upstream, inject.AccountDir, err
	}
	address := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return &rest.Config{Host: "https://" + address, TLSClientConfig: rest.TLSClientConfig{CAFile: ca}}, inject.ClusterDir, nil
}

// A mirror gives the manager the service account's files, all but the CA.
type mirror struct {
	accountDir, trustDir string
	// copies is for a trustDir in memory. Otherwise it gets links, so that no token is on disk;
	// those lead nowhere in a container that has copied only this one of the manager's mounts.
	copies bool
}

func (m mirror) sync() error {
	entries, err := os.ReadDir(m.accountDir)
	for _, entry := range entries {
		if name := entry.Name(); name != caFile && !strings.HasPrefix(name, "..") {
			err = errors.Join(err, m.syncFile(name))
		}
	}
	return err
}

func (m mirror) syncFile(name string) error {
	target := filepath.Join(m.trustDir, name)
	// What the sidecar cannot read, such as a directory, the manager still may.
	if data, err := os.ReadFile(filepath.Join(m.accountDir, name)); m.copies && err == nil {
		if old, err := os.ReadFile(target); err == nil && bytes.Equal(old, data) {
			return nil
		}
		return write(target, data, 0o644)
	}
	if err := os.Symlink(filepath.Join(inject.MovedAccountDir, name), target); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// follow hands on each new token until ctx ends.
func (m mirror) follow(ctx context.Context, log *slog.Logger) {
	failing := false
	wait.UntilWithContext(ctx, func(context.Context) {
		err := m.sync()
		if err != nil && !failing {
			log.Error("cannot give the manager its new token", "cause", err.Error())
		}
		failing = err != nil
	}, mirrorInterval)
}
