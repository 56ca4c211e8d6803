package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/dedupe"
)

const (
	// maxKeptBytes bounds the answers that wait for a retry, each charged keptOverhead more.
	maxKeptBytes = 8 << 20
	keptOverhead = 2 << 10
	// writeTimeout keeps a caller that does not read from holding an answer, and Drain.
	writeTimeout = 10 * time.Second
)

var errStopping = errors.New("the proxy is stopping")

var decisions = map[dedupe.Origin]string{dedupe.Collapsed: "collapsed", dedupe.Replayed: "replayed"}

// A sharedAnswer remembers the request that it was made for.
type sharedAnswer struct {
	*Answer
	origin trace.SpanContext
}

func (p *Proxy) serveCreate(w http.ResponseWriter, r *http.Request) {
	r, span := p.traceRequest(r)
	defer span.End()
	// Read first: over HTTP/1.1 a caller's leaving shows only once its body has been read.
	body, release, err := p.readBody(w, r)
	defer release()
	if err != nil {
		p.refuseBody(w, r, body, err)
		return
	}
	if !p.beginCreate() {
		_ = write(w, r, p.stopping(), "")
		return
	}
	defer p.creates.Done()

	create := p.front.NewCreate(r, body)
	size := max(headBytes(r)+len(body), minGroupCharge)
	if !p.groups.add(create.Group, size) {
		if p.refuseBody(w, r, body, errGroupFull) && create.Crowded != nil {
			create.Crowded(r.Context(), errGroupFull)
		}
		return
	}
	defer p.groups.add(create.Group, -size)
	room := &answerRoom{shared: p.large}
	defer room.release()
	if create.Key != "" {
		p.serveOnce(w, r, create, body, room)
		return
	}
	answer, err := p.carryOut(r.Context(), create, r, body, room)
	if err != nil {
		abort(span)
	}
	_ = write(w, r, answer, "")
}

// serveOnce carries a create out for all of its duplicates.
func (p *Proxy) serveOnce(w http.ResponseWriter, r *http.Request, create Create, body []byte, room *answerRoom) {
	span := trace.SpanFromContext(r.Context())
	result, err := p.dedupe.Do(r.Context(), create.Key, func(ctx context.Context) (dedupe.Answer[sharedAnswer], error) {
		answer, err := p.carryOut(ctx, create, r, body, room)
		if err != nil {
			return dedupe.Answer[sharedAnswer]{}, err
		}
		return dedupe.Answer[sharedAnswer]{
			Value: sharedAnswer{answer, span.SpanContext()},
			Keep:  answer.Keep, Size: headBytes(r) + len(answer.Body) + keptOverhead, Current: answer.Current,
		}, nil
	})
	if err != nil {
		abort(span)
	}
	if result.Origin != dedupe.Called {
		span.AddLink(trace.Link{SpanContext: result.Value.origin})
		span.SetAttributes(sharedKey.String(decisions[result.Origin]))
		if create.Shared != nil {
			create.Shared(r.Context())
		}
	}
	if result.Value.Late && result.Origin != dedupe.Replayed {
		result.Lost()
	}
	if write(w, r, result.Value.Answer, decisions[result.Origin]) != nil {
		result.Lost()
	}
}

// abort ends the request of a caller who has left. Returning would send an empty 200.
func abort(span trace.Span) {
	markFailed(span, "caller_left")
	span.End() // before the panic, which it would record
	panic(http.ErrAbortHandler)
}

// carryOut admits, sends and settles a create. It fails only if ctx ended before the send.
func (p *Proxy) carryOut(ctx context.Context, create Create, r *http.Request, body []byte, room *answerRoom) (*Answer, error) {
	answer, err := p.try(ctx, create, r, body, room)
	if err == nil && create.Again != nil && create.Again() {
		return p.try(ctx, create, r, body, room)
	}
	return answer, err
}

func (p *Proxy) try(ctx context.Context, create Create, r *http.Request, body []byte, room *answerRoom) (*Answer, error) {
	if answer, err := p.admit(ctx, create); answer != nil || err != nil {
		return answer, err
	}
	switch {
	case p.sending.TryAcquire(1):
		defer p.sending.Release(1)
	case p.lenient != nil && p.lenient():
	case p.spareSends.add(create.Group, 1):
		defer p.spareSends.add(create.Group, -1)
	case p.sending.Acquire(ctx, 1) == nil: // If ctx ends first, the send says so.
		defer p.sending.Release(1)
	}
	if create.Rewrite != nil {
		if contentType, rewritten := create.Rewrite(); rewritten != nil {
			if r, body = r.Clone(r.Context()), rewritten; contentType != "" {
				r.Header.Set("Content-Type", contentType)
			}
		}
	}
	answer, err := p.tracedSend(ctx, r, body, room)
	if create.Settle != nil {
		answer = create.Settle(context.WithoutCancel(ctx), answer, err)
	}
	switch {
	case answer != nil:
		return answer, nil
	case errors.Is(err, ErrNotSent) && ctx.Err() != nil:
		return nil, ctx.Err()
	case create.Error != nil:
		return create.Error(noAnswer(err)), nil
	default:
		return p.front.Error(noAnswer(err)), nil
	}
}

func (p *Proxy) admit(ctx context.Context, create Create) (*Answer, error) {
	if create.Admit == nil {
		return nil, nil
	}
	waitCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.draining, func() { cancel(errStopping) })()
	answer, err := create.Admit(waitCtx)
	switch {
	case err == nil || ctx.Err() != nil:
		return answer, err
	case p.draining.Err() != nil:
		return p.stopping(), nil
	default:
		return p.front.Error(http.StatusInternalServerError, fmt.Sprintf("rmproxy: %v", err)), nil
	}
}

func (p *Proxy) stopping() *Answer {
	answer := p.front.Error(http.StatusServiceUnavailable, "rmproxy is stopping; the create was not sent")
	answer.Header.Set("Retry-After", "1")
	return answer
}

func noAnswer(err error) (status int, message string) {
	status = http.StatusBadGateway
	if errors.Is(err, context.DeadlineExceeded) {
		status = http.StatusGatewayTimeout
	}
	return status, fmt.Sprintf("rmproxy got no answer from the upstream: %v", err)
}

// write sends a whole answer. A refusal keeps its own decision, even when it is shared.
func write(w http.ResponseWriter, r *http.Request, answer *Answer, decision string) error {
	markStatus(trace.SpanFromContext(r.Context()), answer.Status, http.StatusInternalServerError)
	header := w.Header()
	maps.Copy(header, answer.Header)
	header.Set("Content-Length", strconv.Itoa(len(answer.Body)))
	if decision != "" && header.Get(DecisionHeader) == "" {
		header.Set(DecisionHeader, decision)
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(answer.Status)
	if _, err := w.Write(answer.Body); err != nil {
		return err
	}
	if err := control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}
