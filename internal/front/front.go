// Package front holds what the fronts under it share. A front translates one protocol, and decides nothing.
package front

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/proxy"
)

// Refuse turns an error of admission into the result of a Create's Admit. A refusal is
// worded by word and given its headers; any other error is returned as it is.
func Refuse(err error, word func(*admission.Refusal) *proxy.Answer) (*proxy.Answer, error) {
	refusal, ok := errors.AsType[*admission.Refusal](err)
	if !ok {
		return nil, err
	}
	answer := word(refusal)
	answer.Header.Set("Retry-After", strconv.Itoa(refusal.RetrySeconds()))
	answer.Header.Set(proxy.DecisionHeader, string(refusal.Decision))
	return answer, nil
}

// PlainBody undoes the compression that a server applies for a caller who allows it. A body
// that is damaged or too large comes out short, and so fails to decode.
func PlainBody(answer *proxy.Answer, maxBytes int64) []byte {
	if answer.Header.Get("Content-Encoding") != "gzip" {
		return answer.Body
	}
	reader, err := gzip.NewReader(bytes.NewReader(answer.Body))
	if err != nil {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(reader, maxBytes))
	return body
}

// anyButNode may be behind a server's error: a webhook that hangs can be one namespace's, or hang on one template.
const anyButNode = blame.Template | blame.Namespace | blame.Server

// SuspectsOf names what may be at fault for a create that was refused with this status.
func SuspectsOf(status int) blame.Scope {
	switch {
	case status >= http.StatusInternalServerError:
		return anyButNode
	case status == http.StatusTooManyRequests:
		return blame.Server
	case status == http.StatusUnprocessableEntity, status == http.StatusRequestEntityTooLarge, status == http.StatusUnsupportedMediaType:
		return blame.Template
	default: // a quota, a queue or a webhook
		return blame.Template | blame.Namespace
	}
}

// NotDialled reports whether a call failed before it had a connection, and so never reached its server.
func NotDialled(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// FailedSend says what the error of a create's send means for its start. It is Unanswered if
// the named server may have carried the create out.
func FailedSend(server string, err error) admission.Event {
	failure := func(phase admission.Phase, reason string, suspects blame.Scope) admission.Event {
		cause := Cause(reason, Describe(err), err.Error())
		cause.Suspects, cause.AtCreate = suspects, true
		return admission.Event{Phase: phase, Cause: cause}
	}
	switch {
	case !errors.Is(err, proxy.ErrNotSent):
		return failure(admission.Unanswered, server+" did not answer", anyButNode)
	case errors.Is(err, context.Canceled): // its callers have left
		return admission.Event{Phase: admission.Gone}
	default:
		event := failure(admission.Failed, server+" cannot be reached", blame.Server)
		event.Cause.Unsent = true
		return event
	}
}
