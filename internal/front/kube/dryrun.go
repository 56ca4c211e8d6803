package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

// sendDry makes the caller's own create, under its own credentials, and stores nothing.
func (c *create) sendDry(ctx context.Context) (*proxy.Answer, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	header := credentials(c.request.Header)
	header["Content-Type"] = c.request.Header["Content-Type"]
	query := c.request.URL.Query()
	query.Set("dryRun", "All")
	target := c.front.upstream.url.JoinPath(c.target.path()...)
	target.RawQuery = query.Encode()
	answer, done, err := c.front.upstream.askAt(ctx, c.request.Method, header, c.body, target)
	if err == nil {
		done() // only a pod is large, and that is not looked at
	} else if !connected.Load() {
		err = fmt.Errorf("%w: %w", proxy.ErrNotSent, err)
	}
	return answer, err
}

// dryRun returns nil if the create would be accepted.
func (c *create) dryRun(ctx context.Context) *blame.Cause {
	answer, err := c.sendDry(ctx)
	var event admission.Event
	switch {
	case err != nil:
		event = front.FailedSend("the API server", err)
	case isSuccess(answer), answer.Status == http.StatusConflict: // a name is checked after admission
		return nil
	default:
		event = judgeRefusal(answer)
	}
	return &event.Cause
}
