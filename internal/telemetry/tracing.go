// Package telemetry sends traces to a collector and serves metrics to Prometheus.
// docs/observability.md lists both.
package telemetry

import (
	"context"
	"log/slog"
	"net/url"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/time/rate"
)

// flushTimeout is all that a dead collector can add to a shutdown.
const flushTimeout = time.Second

// NewTracer returns a tracer that exports to endpoint, or to where the OTEL_* variables say,
// and the function that sends its last spans. With no collector, the tracer does nothing.
func NewTracer(endpoint string, log *slog.Logger) (tracer trace.Tracer, stop func()) {
	if !tracingWanted(endpoint) {
		return noop.Tracer{}, func() {}
	}
	// The SDK's own handler would write lines that are not JSON.
	seldom := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { log.Warn("tracing error", "cause", err.Error()) })
	}))
	exporter, err := newExporter(endpoint)
	if err != nil {
		log.Warn("tracing is off", "cause", err.Error())
		return noop.Tracer{}, func() {}
	}
	return exportTo(exporter, log)
}

func tracingWanted(endpoint string) bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return false
	}
	return endpoint != "" || os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
}

func newExporter(endpoint string) (sdktrace.SpanExporter, error) {
	if endpoint == "" {
		return otlptracehttp.New(context.Background())
	}
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = "/v1/traces"
	}
	return otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(u.String()))
}

func exportTo(exporter sdktrace.SpanExporter, log *slog.Logger) (tracer trace.Tracer, stop func()) {
	// The environment comes last, so that OTEL_SERVICE_NAME wins. An error leaves the rest usable.
	service, err := resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(semconv.ServiceName("rmproxy"), semconv.ServiceVersion(Version())), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(&quietExporter{SpanExporter: exporter, log: log}))
	return provider.Tracer("github.com/rmproxy/rmproxy"), func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not sent", "cause", err.Error())
		}
	}
}

// quietExporter logs the beginning and the end of a collector's outage, and nothing between.
type quietExporter struct {
	sdktrace.SpanExporter
	log  *slog.Logger
	down bool // the batcher exports one batch at a time
}

func (e *quietExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch {
	case err != nil && !e.down:
		e.log.Warn("cannot export traces: spans are dropped", "cause", err.Error())
	case err == nil && e.down:
		e.log.Info("trace export restored")
	}
	e.down = err != nil
	return nil
}

// Version is what the go command recorded of the module's tag or commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
