// Package jaeger runs a real Jaeger, and reads traces back through its query API.
package jaeger

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// With no batch processor, a span is stored by the time that its export is answered.
const configTemplate = `service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
extensions:
  jaeger_storage:
    backends:
      memory: {memory: {max_traces: 10000}}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: %q}
    grpc: {endpoint: %q}
receivers:
  otlp:
    protocols:
      http: {endpoint: %q}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
`

// Jaeger holds one test's traces and no others.
type Jaeger struct {
	*process.Process

	// Endpoint takes OTLP over HTTP.
	Endpoint string
	queryURL string
}

// Start runs Jaeger until the test ends.
func Start(tb testing.TB) *Jaeger {
	tb.Helper()
	path, dir := component.Jaeger.Path(tb), tb.TempDir()
	query, otlp := loopback.Address(), loopback.Address()
	config := fmt.Sprintf(configTemplate, query, loopback.Address(), otlp)
	suite.WriteFile(tb, filepath.Join(dir, "jaeger.yaml"), config)
	j := &Jaeger{Endpoint: "http://" + otlp, queryURL: "http://" + query, Process: process.StartFor(tb, process.Spec{
		Name: "jaeger", Dir: dir, Args: []string{path, "--config=jaeger.yaml"},
		Env: []string{"OTEL_TRACES_SAMPLER=always_off"}, // or it traces its own queries
	})}
	await.For(tb, "Jaeger", 2*time.Minute, func() bool {
		if j.Exited() {
			tb.Fatal("Jaeger has exited")
		}
		code, _ := loopback.Get(tb, j.Endpoint+"/v1/traces") // the receiver starts last
		return code == http.StatusMethodNotAllowed
	})
	return j
}
