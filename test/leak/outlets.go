package leak

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/telemetry"
)

// Outlets are the ways out of a core, whatever its front.
type Outlets struct {
	tb    testing.TB
	core  *admission.Core
	spans *tracetest.SpanRecorder
	admin http.Handler
}

// Watch gives the core its metrics and admin routes. Call it before any traffic.
func Watch(tb testing.TB, core *admission.Core, spans *tracetest.SpanRecorder) *Outlets {
	tb.Helper()
	metrics := telemetry.NewMetrics(core, func() admission.Health { return admission.Health{} })
	routes, err := admin.New(admin.Options{Core: core, Metrics: metrics, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		tb.Fatal(err)
	}
	return &Outlets{tb: tb, core: core, spans: spans, admin: routes}
}

func (o *Outlets) get(peer, path string) string {
	request, answer := httptest.NewRequestWithContext(o.tb.Context(), http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
	request.RemoteAddr = peer
	if o.admin.ServeHTTP(answer, request); answer.Code != http.StatusOK {
		o.tb.Fatalf("GET %s: %d %s", path, answer.Code, answer.Body)
	}
	return answer.Body.String()
}

// Check fails the test if a secret is in any outlet, or in those of the front. It returns whether
// a trusted reader of the status is shown one, which proves that it did reach the proxy.
func (o *Outlets) Check(ofFront map[string]string) (shownToTrusted bool) {
	o.tb.Helper()
	const stranger, local = "192.0.2.1:1", "127.0.0.1:1" // only as the handler sees them
	state, _ := json.Marshal(o.core.Snapshots())
	statuses, _ := json.Marshal(o.core.Statuses())
	spans, _ := json.Marshal(tracetest.SpanStubsFromReadOnlySpans(o.spans.Ended()))
	var losses []string
	for _, status := range o.core.Statuses() {
		workload, _ := o.core.Find(status.Name)
		losses = append(losses, workload.Losses().LastCause)
	}
	if len(o.spans.Ended()) == 0 {
		o.tb.Error("there is no span to look in")
	}
	Find(o.tb, ofFront)
	Find(o.tb, map[string]string{
		"the state": string(state), "the traces": string(spans), "the metrics": o.get(stranger, "/metrics"),
		"a give-up note":      string(statuses) + strings.Join(losses, "\n"),
		"a stranger's status": o.get(stranger, "/api/v1/workloads") + o.get(stranger, "/page/view"),
	})
	return strings.Contains(o.get(local, "/api/v1/workloads"), Mark)
}

// Find fails the test for each of the named texts that has a secret.
func Find(tb testing.TB, texts map[string]string) {
	tb.Helper()
	for name, text := range texts {
		if at := strings.Index(strings.ToLower(text), Mark); at >= 0 {
			tb.Errorf("a secret is in %s: %q", name, text[max(at-150, 0):min(at+50, len(text))])
		}
	}
}
