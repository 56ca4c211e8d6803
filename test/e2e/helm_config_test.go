package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestHelmKeepsTheMeaningOfTheTOML(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"none":        "",
		"the example": helmFile(t, "../../../config.example.toml"),
		"from Notepad": strings.ReplaceAll("\ufeff"+`
limiter = { rate = "600/m", burst = 1000000 }
state.file = '/var/lib/rmproxy/{{ .Release.Name }} "a".json'

[[policy]]
workload = "batch/*"
breaker.hold = false

[[policy]]
workload = "*"
limiter.rate = 0.5
`, "\n", "\r\n"),
	} {
		rendered := renderedTOML(t, "config: "+strconv.QuoteToASCII(config), "webhook")
		if diff := cmp.Diff(effectiveTOML(t, config), effectiveTOML(t, rendered)); diff != "" {
			t.Errorf("%s: the chart changed the configuration:\n%s", name, diff)
		}
	}
}

// renderedTOML returns the configuration that these values give a component.
func renderedTOML(t *testing.T, values, component string) string {
	t.Helper()
	output, err := helm.Offline(t, values, "template", "--show-only", "templates/"+component+".yaml")
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(output, "\n---\n") {
		var object corev1.ConfigMap
		if yaml.Unmarshal([]byte(document), &object) == nil && object.Kind == "ConfigMap" {
			return object.Data["rmproxy.toml"]
		}
	}
	t.Fatalf("no ConfigMap in:\n%s", output)
	return ""
}

// effectiveTOML returns what "rmproxy check" makes of a configuration.
func effectiveTOML(t *testing.T, config string) string {
	t.Helper()
	dir := t.TempDir()
	suite.WriteFile(t, filepath.Join(dir, "rmproxy.toml"), config)
	output, err := process.Run(process.Spec{
		Name: "check", Dir: dir, Args: []string{rmproxy.Binary(t), "check", "--config", "rmproxy.toml"}, Env: []string{"GORACE=atexit_sleep_ms=0"},
	}, time.Minute)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, config)
	}
	return output
}
