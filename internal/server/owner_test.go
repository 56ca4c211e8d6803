//go:build linux

package server

import (
	"testing"

	"github.com/rmproxy/rmproxy/internal/config"
)

func TestOnlyAPodOfItsOwnTrustsLoopback(t *testing.T) {
	const daemon = "yarn.scheduler = [{ upstream = 'rm:8030' }]"
	for name, test := range map[string]struct {
		file, apiServer        string
		options                Options
		sharedHost, ownMetrics bool
	}{
		"run on a host":      {sharedHost: true},
		"run in a pod":       {apiServer: "api"},
		"a sidecar":          {options: Options{Manager: "flink"}},
		"exec in a pod":      {apiServer: "api", options: Options{Secret: "s"}, sharedHost: true, ownMetrics: true},
		"a daemon on a node": {file: daemon, sharedHost: true, ownMetrics: true},
		"a daemon in a pod":  {file: daemon, apiServer: "api", sharedHost: true, ownMetrics: true},
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", test.apiServer)
		cfg, err := config.Parse("test.toml", []byte(test.file))
		if err != nil {
			t.Fatal(err)
		}
		if sharedHost, ownMetrics := sharing(cfg, test.options); sharedHost != test.sharedHost || ownMetrics != test.ownMetrics {
			t.Errorf("%s: got %t and %t", name, sharedHost, ownMetrics)
		}
	}
}
