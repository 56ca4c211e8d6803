package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// Spans hold no query, header or body, any of which may have a secret in it, and no header
// is added for the upstream: a request arrives as it was sent.

// maxPathRunes bounds the one attribute that a caller chooses.
const maxPathRunes = 256

const sharedKey = attribute.Key("rmproxy.shared")

// traceRequest returns the request with its span in its context.
func (p *Proxy) traceRequest(r *http.Request) (*http.Request, trace.Span) {
	if p.tracesNothing(r.Context()) && r.Header["Traceparent"] == nil {
		return r, trace.SpanFromContext(r.Context())
	}
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := p.tracer.Start(ctx, r.Method, trace.WithSpanKind(trace.SpanKindServer))
	if span.IsRecording() {
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		span.SetAttributes(semconv.HTTPRequestMethodKey.String(r.Method), semconv.URLScheme(scheme),
			semconv.URLPath(fmt.Sprintf("%.*s", maxPathRunes, r.URL.EscapedPath())))
	}
	return r.WithContext(ctx), span
}

// tracesNothing says that a span would be only garbage.
func (p *Proxy) tracesNothing(ctx context.Context) bool {
	_, off := p.tracer.(noop.Tracer)
	return off && !trace.SpanContextFromContext(ctx).IsValid()
}

// tracedSend is send, in a span.
func (p *Proxy) tracedSend(ctx context.Context, r *http.Request, body []byte, room *answerRoom) (*Answer, error) {
	if p.tracesNothing(ctx) {
		return p.send(ctx, r, body, room)
	}
	ctx, span := p.tracer.Start(ctx, r.Method, trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	answer, err := p.send(ctx, r, body, room)
	if !span.IsRecording() {
		return answer, err
	}
	span.SetAttributes(append(serverAttributes(p.upstream), semconv.HTTPRequestMethodKey.String(r.Method))...)
	switch {
	case errors.Is(err, ErrNotSent):
		markFailed(span, "not_sent")
	case err != nil:
		markFailed(span, "no_answer")
	default:
		markStatus(span, answer.Status, http.StatusBadRequest)
	}
	return answer, err
}

func serverAttributes(upstream *url.URL) []attribute.KeyValue {
	attributes := []attribute.KeyValue{semconv.ServerAddress(upstream.Hostname())}
	if port, err := strconv.Atoi(upstream.Port()); err == nil {
		attributes = append(attributes, semconv.ServerPort(port))
	}
	return attributes
}

// markStatus records a status. By convention errors begin at 400 for a client, and 500 for a server.
func markStatus(span trace.Span, status, firstError int) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(semconv.HTTPResponseStatusCode(status))
	if status >= firstError {
		markFailed(span, strconv.Itoa(status))
	}
}

// markFailed gives no description, since a transport's error may quote what the upstream sent.
func markFailed(span trace.Span, errorType string) {
	span.SetAttributes(semconv.ErrorTypeKey.String(errorType))
	span.SetStatus(codes.Error, "")
}
