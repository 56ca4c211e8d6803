package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func written(t *testing.T, c *Config) string {
	t.Helper()
	var out strings.Builder
	if n, err := c.WriteTo(&out); err != nil || n != int64(out.Len()) {
		t.Fatalf("WriteTo returned %d, %v; want %d, nil", n, err, out.Len())
	}
	return out.String()
}

// wantRoundTrip checks that what c writes behaves as c does, under run and under exec.
func wantRoundTrip(t *testing.T, c *Config) {
	t.Helper()
	back := mustParse(t, written(t, c))
	wantSameBehaviour(t, c, back)
	wantSameBehaviour(t, c.Private(), back.Private())
}

const writtenDefaults = `mode = "enforce"

[kubernetes]
# listen = "127.0.0.1:7470"  # under exec: a free port
kubeconfig = ""
tls_cert = ""
tls_key = ""
workload_labels = ["spark-app-selector", "workflows.argoproj.io/workflow", "dag_id", "app"]
node_failures = 2
blacklist_for = "5m"
max_blacklisted = 0.25

[yarn]
scheduler = []
rest = []
token_file = ""
node_failures = 2
blacklist_for = "5m"
max_blacklisted = 0.25
on_budget = "block"
on_unreplaced = "report"
max_attempts = 1

[mesos]
# listen = "127.0.0.1:7474"  # under exec: a free port
masters = []
node_failures = 2
blacklist_for = "5m"
max_blacklisted = 0.25

[admin]
# listen = "127.0.0.1:7471"  # under exec: a free port
token_file = ""

[tracing]
endpoint = ""
ui_url = ""

[state]
file = ""

[spark]
give_up_after = "30m"

[fleet]
url = ""
name = "default"
rate = 100.0
burst = 200
fallback_rate = "share"
password_file = ""
ca_file = ""

[limiter]
rate = 10.0
burst = 200
max_wait = "8s"
max_queue = 1000
max_starting = 0
max_live = 0

[breaker]
# failures = 5  # by client profile: spark 2
window = "1m"
failure_ratio = 0.5
cooldown = "10s"
max_cooldown = "1m"
# stable_after = "30s"  # by client profile: task-runner "0s"
# min_run = "0s"  # by client profile: flink "30s", spark "5s", worker-pool "5s"
start_timeout = "4m"
budget = 0
# hold = true  # by client profile: flink false
park = true

[dedupe]
enabled = true
ttl = "2m"
`

func TestWriteDefaults(t *testing.T) {
	if diff := cmp.Diff(writtenDefaults, written(t, Default())); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWriteShowsWhatTheFileSet(t *testing.T) {
	c := mustParse(t, `
breaker.failures = 5
[[policy]]
workload = "batch/*"
breaker = { hold = true, cooldown = "120m" }
[[policy]]
workload = "batch/etl"
limiter.rate = "30/m"
`)
	want := strings.Replace(writtenDefaults, "# failures = 5  # by client profile: spark 2", "failures = 5", 1) + `
[[policy]]
workload = "batch/*"
breaker.cooldown = "2h"
breaker.max_cooldown = "2h"
breaker.hold = true

[[policy]]
workload = "batch/etl"
# Never applies: "batch/*" above matches first.
limiter.rate = 0.5
`
	if diff := cmp.Diff(want, written(t, c)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
