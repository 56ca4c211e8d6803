package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

var allProfiles = []admission.Profile{admission.Generic, admission.Flink, admission.Spark, admission.TaskRunner, admission.WorkerPool}

func mustParse(t *testing.T, file string) *Config {
	t.Helper()
	c, err := Parse("f.toml", []byte(file))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, file)
	}
	return c
}

func wantErrors(t *testing.T, file string, want ...string) {
	t.Helper()
	c, err := Parse("f.toml", []byte(file))
	if c != nil || err == nil {
		t.Fatalf("the file was accepted, want %q", want)
	}
	if diff := cmp.Diff(want, strings.Split(err.Error(), "\n")); diff != "" {
		t.Errorf("errors (-want +got):\n%s", diff)
	}
}

// sampleWorkloads returns a name that no usual policy matches, and one for each plain policy.
func sampleWorkloads(c *Config) []string {
	names := []string{"other/other"}
	for _, o := range c.overrides {
		names = append(names, strings.NewReplacer("*", "x", "?", "x").Replace(string(o.workload)))
	}
	return names
}

func wantSameBehaviour(t *testing.T, want, got *Config) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Errorf("configuration (-want +got):\n%s", diff)
	}
	if w, g := want.ServesKubernetes(), got.ServesKubernetes(); w != g {
		t.Errorf("ServesKubernetes() = %t, want %t", g, w)
	}
	for _, workload := range append(sampleWorkloads(want), sampleWorkloads(got)...) {
		for _, profile := range allProfiles {
			if diff := cmp.Diff(want.Policy(workload, profile), got.Policy(workload, profile)); diff != "" {
				t.Errorf("policy of %s as %s (-want +got):\n%s", workload, profile, diff)
			}
		}
	}
}

func TestEmptyFileGivesTheDefaults(t *testing.T) {
	wantSameBehaviour(t, Default(), mustParse(t, ""))
}

func TestProcessKeys(t *testing.T) {
	got := mustParse(t, `
mode = "observe"
admin = { listen = "[::1]:9001", token_file = "token" }
tracing = { endpoint = "http://jaeger:4318", ui_url = "https://example.com/jaeger" }
state.file = "state.json"
spark.give_up_after = "0s"
[kubernetes]
listen = ":9000"
kubeconfig = 'C:\kube\config'
tls_cert = "tls.crt"
tls_key = "tls.key"
workload_labels = ["example.com/job", "app"]
node_failures = 3
blacklist_for = "1h"
max_blacklisted = 0.5
`)
	wantSameBehaviour(t, &Config{
		Mode: Observe,
		Kubernetes: Kubernetes{
			Steering: blame.Cluster{Failures: 3, BanFor: time.Hour, MaxShare: 0.5},
			Listen:   ":9000", Kubeconfig: `C:\kube\config`, TLSCert: "tls.crt", TLSKey: "tls.key",
			WorkloadLabels: []string{"example.com/job", "app"},
		},
		YARN:    defaultYARN(),
		Mesos:   defaultMesos(),
		Admin:   Admin{Listen: "[::1]:9001", TokenFile: "token"},
		Tracing: Tracing{Endpoint: "http://jaeger:4318", UIURL: "https://example.com/jaeger"},
		State:   State{File: "state.json"},
		Fleet:   defaultFleet(),
	}, got)
}

func TestBothListenersMayAskForAFreePort(t *testing.T) {
	c := mustParse(t, "kubernetes.listen = 'localhost:0'\nadmin.listen = 'localhost:0'")
	if c.Kubernetes.Listen != "localhost:0" || c.Admin.Listen != "localhost:0" {
		t.Errorf("listeners are %q and %q, want localhost:0 twice", c.Kubernetes.Listen, c.Admin.Listen)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const file = "\n# café\n[limiter]\n\nburst = 7\n"
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF":         crlf,
		"BOM":          func(s string) string { return "\uFEFF" + s },
		"BOM and CRLF": func(s string) string { return "\uFEFF" + crlf(s) },
		"no final LF":  func(s string) string { return strings.TrimSuffix(s, "\n") },
		"padding":      func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n\t") },
		"UTF-16 and CRLF": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(s))
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantSameBehaviour(t, mustParse(t, file), mustParse(t, save(file)))
			wantErrors(t, save(file+"\nmax_live = -1\n"), "f.toml:7: limiter.max_live: got -1, want a whole number of 0 or more")
			wantErrors(t, save(file+"\nmax_wait = 1s\n"),
				"f.toml:7: limiter.max_wait: 1s is not a TOML value, want a string or duration in quotes, a number, true or false")
		})
	}
}

func TestLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rmproxy.toml")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v, want fs.ErrNotExist", err)
	}
	for size, want := range map[int]string{
		maxFileSize:     path + `:1: mode: got 1, want "enforce" or "observe"`,
		maxFileSize + 1: path + ": the file is too large, want 1 MiB at most",
	} {
		const head = "mode = 1"
		if err := os.WriteFile(path, []byte(head+strings.Repeat("\n", size-len(head))), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || err.Error() != want {
			t.Errorf("%d bytes: got %v, want %s", size, err, want)
		}
	}
}
