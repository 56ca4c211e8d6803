package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// castNamespace begins each name on the page, so that nobody takes it for a real cluster's.
const castNamespace = "simulated"

// cast is the jobs that Serve runs, by name.
var cast = map[string]part{
	"clickstream": {
		nodes: []string{"sim-1", "sim-2", "sim-3"}, period: 2 * time.Minute, from: 0, to: 50 * time.Second,
		fault: exit(1, "Error", "checkpoint store unreachable: connection refused"),
	},
	"nightly-etl": {
		nodes: []string{"sim-4", "sim-5"}, period: 3 * time.Minute, from: 10 * time.Second, to: 70 * time.Second,
		fault: exit(137, "OOMKilled", ""),
	},
	"ranking": {
		nodes: []string{"sim-6", "sim-7", "sim-8"}, badNode: "sim-6",
		fault: func(pod *corev1.Pod) {
			pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "the node has 500m free, and the pod asks for 2000m"}
		},
	},
	"thumbnails": {nodes: []string{"sim-1", "sim-2", "sim-3", "sim-4", "sim-5"}},
}

// ServeOptions are settings of the proxy that Serve runs. All may be empty.
type ServeOptions struct {
	Listen, TraceEndpoint, TraceUI string
}

// The simulated workers end well after seconds, which Flink's profile would count as failures but for min_run.
const serveSettings = `
	admin.listen = %q
	tracing = { endpoint = %q, ui_url = %q }
	breaker = { cooldown = "8s", max_cooldown = "20s", stable_after = "4s", window = "10s", min_run = "0s" }
	policy = [{ workload = "*/nightly-etl", breaker.budget = 8 }]
`

const serveIntro = `This is a simulation: the proxy is real, the cluster and its %d jobs are not.
Two have outages that come and go, and one has a bad node. Ctrl-C ends it.

  Status page:  %[2]s/
  In a shell:   rmproxy status --admin %[2]s

`

// Serve runs the cast behind the real proxy until ctx ends, and prints where its page is.
func Serve(ctx context.Context, out io.Writer, options ServeOptions, log *slog.Logger) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	settings := fmt.Sprintf(serveSettings, cmp.Or(options.Listen, "127.0.0.1:0"), options.TraceEndpoint, options.TraceUI)
	s, err := startJobs(running, castNamespace, cast, settings, log, fail)
	if err != nil {
		return err
	}
	defer s.close()
	if _, err := fmt.Fprintf(out, serveIntro, len(cast), s.proxy.Endpoints().Admin); err != nil {
		return err
	}
	<-running.Done()
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	return nil
}
