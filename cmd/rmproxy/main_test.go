package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestCommands(t *testing.T) {
	home := t.TempDir()
	t.Chdir(home)
	t.Setenv("HOME", home)
	mute := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer mute.Close()
	t.Setenv("RMPROXY_ADMIN", mute.URL)
	for name, text := range map[string]string{
		"good.toml":       "[limiter]\nrate = '600/m'\nburst = 7\n",
		"bad.toml":        "[limiter]\nburst = 0\nrat = 1\n",
		"yarn.toml":       "yarn.scheduler = [{ upstream = '127.0.0.1:1' }]\n",
		"pod.yaml":        "spec: {containers: [{name: a}]}\n",
		"no-cluster.toml": "kubernetes.kubeconfig = 'missing'\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, test := range []struct {
		args string
		code int
		want []string
	}{
		{"version", 0, []string{"rmproxy ", " go1."}},
		{"check --config good.toml", 0, []string{"burst = 7\n", `cooldown = "10s"`}},
		{"check --config bad.toml", 1, []string{"bad.toml:2: limiter.burst", "\nbad.toml:3: limiter.rat"}},
		{"check --config=~/good.toml", 0, []string{"burst = 7\n"}},
		{"inject --image=a --config=~/good.toml --manager=Flink --sidecar=Ordinary --image-pull-policy=never ~/pod.yaml", 0,
			[]string{"burst = 7", "--manager=flink", "--ordinary", "imagePullPolicy: Never"}},
		{"check good.toml", 1, []string{"good.toml"}},
		{"run --config bad.toml", 1, []string{"bad.toml:2: limiter.burst"}},
		{"run --config no-cluster.toml", 1, []string{"reading the kubeconfig", "missing"}},
		{"run --config yarn.toml", 1, []string{"yarn.scheduler.listen is missing"}},
		{"status --admin ftp://proxy.invalid", 1, []string{"want an http or https URL"}},
		{"status", 1, []string{"no answer from " + mute.URL, "Is the proxy running?"}},
		{"pause --token-file missing batch/etl", 1, []string{"--token-file: open missing"}},
		{"reset", 1, []string{"accepts 1 arg"}},
		{"reset --admin http://proxy.invalid application_1767182400000_0042", 1, []string{"finds its own proxy"}},
		{"demo --tracing-ui-url http://jaeger.invalid", 1, []string{"need --serve"}},
		{"demo --serve --tracing-endpoint jaeger", 1, []string{"tracing.endpoint", "an http or https URL"}},
		{"inject --image a:1 --manager spark --config good.toml pod.yaml", 0, []string{"pod.yaml:1: Pod: Spark cannot", "image: a:1", "burst = 7", "memory: 256Mi"}},
		{"inject pod.yaml", 1, []string{"--image"}},
		{"inject --image a --manager storm pod.yaml", 1, []string{"want flink, spark or client"}},
		{"inject --image a --config bad.toml pod.yaml", 1, []string{"bad.toml:2: limiter.burst"}},
		{"inject --image a missing.yaml", 1, []string{"missing.yaml"}},
		{"webhook --image a --listen 127.0.0.1:0 --tls-cert missing --tls-key missing", 1, []string{"--tls-cert and --tls-key: open missing"}},
		{"exec --config bad.toml -- true", 1, []string{"bad.toml:2: limiter.burst"}},
		{"exec --config yarn.toml", 1, []string{"at least 1 arg"}},
		{"exec --config yarn.toml -- ./missing", 127, []string{"./missing: no such file"}},
		{"exec --config yarn.toml test -d yarn.toml", 1, []string{"never connected"}},
		{"exec --config yarn.toml test -f yarn.toml", 0, []string{`"listener":"yarn.scheduler"`}},
	} {
		var out bytes.Buffer
		root := rootCommand()
		root.SetArgs(strings.Fields(test.args))
		root.SetOut(&out)
		root.SetErr(&out)
		code := report(root.ExecuteContext(t.Context()), &out)
		for _, want := range test.want {
			if code != test.code || !strings.Contains(out.String(), want) {
				t.Errorf("%s: want code %d and %q, got %d and:\n%s", test.args, test.code, want, code, &out)
			}
		}
	}
}

func TestInjectPrintsNothingOfABadFile(t *testing.T) {
	var stdout, stderr bytes.Buffer
	root := rootCommand()
	root.SetArgs([]string{"inject", "--image=a", "-"})
	root.SetIn(strings.NewReader("spec: {containers: [{name: a, image: a}]}\n---\nspec: {containers: 1}\n"))
	root.SetOut(&stdout)
	code := report(root.ExecuteContext(t.Context()), &stderr)
	if code != 1 || stdout.Len() > 0 || !strings.HasPrefix(stderr.String(), "stdin:3: spec.containers:") {
		t.Errorf("got code %d, the output %q and the error %q", code, &stdout, &stderr)
	}
}
