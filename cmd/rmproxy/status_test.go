package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadFlagsOfTheOneView(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	const text = `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "http://127.0.0.1:1"}}]}`
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("RMPROXY_ADMIN", "127.0.0.1:1")
	for line, want := range map[string]string{
		"status -A -n a":                       "none of the others can be",
		"status -A --admin 127.0.0.1:1":        "are for one proxy",
		"status -n A_B":                        `--namespace: got "A_B"`,
		"status -A --timeout 0s":               "--timeout: got 0s",
		"status --timeout 1s":                  "--timeout needs -A",
		"status -A --listen 127.0.0.1:0":       "--listen needs --serve",
		"status -A --serve a/b":                "takes no name",
		"status -A --serve --listen 0.0.0.0:0": "want a loopback address",
		"pause -A etl":                         "NAMESPACE/NAME",
	} {
		root := rootCommand()
		root.SetArgs(strings.Fields(line))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("rmproxy %s: error = %v, want %q in it", line, err, want)
		}
	}
}
