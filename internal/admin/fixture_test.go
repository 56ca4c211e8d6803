package admin_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/config"
)

const (
	local, remote = "127.0.0.1:1000", "192.0.2.1:1000"
	api           = "http://localhost/api/v1/workloads"
	viewURL       = "http://localhost/page/view"
)

// A fixture calls the handler directly, so its addresses are only labels.
type fixture struct {
	tb      testing.TB
	core    *admission.Core
	handler http.Handler
}

func newFixture(tb testing.TB, options admin.Options) fixture {
	tb.Helper()
	return newFixtureWith(tb, "", options)
}

func newFixtureWith(tb testing.TB, toml string, options admin.Options) fixture {
	tb.Helper()
	cfg, err := config.Parse("test.toml", []byte(toml))
	if err != nil {
		tb.Fatal(err)
	}
	options.Log = slog.New(slog.DiscardHandler)
	options.Core = admission.New(cfg.Policy, options.Log)
	handler, err := admin.New(options)
	if err != nil {
		tb.Fatal(err)
	}
	return fixture{tb, options.Core, handler}
}

func (f fixture) workload(name string) *admission.Workload {
	workload, err := f.core.Workload(name, admission.Spark)
	if err != nil {
		f.tb.Fatal(err)
	}
	return workload
}

// trip admits three starts, and opens the breaker by failing two.
func (f fixture) trip(name string) {
	starts := take(f.workload(name), 3)
	for _, start := range starts[:2] {
		cause := blame.Cause{Reason: "OutOfcpu", Text: "OutOfcpu", Suspects: blame.Template | blame.Node, Image: "worker:1"}
		start.Report(admission.Event{Phase: admission.Failed, Cause: cause, Node: "node-7"})
	}
}

// send takes "METHOD URL", and headers as names and values in turn.
func (f fixture) send(line, peer string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	request.RemoteAddr = peer
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	f.handler.ServeHTTP(response, request)
	return response
}

// take asks once for n starts, as a front does that cannot hold its caller.
func take(w *admission.Workload, n int) []*admission.Start {
	demand := w.Demand("")
	demand.Set(n)
	defer demand.Set(0)
	starts, _ := demand.Take()
	return starts
}
