package kube

import (
	"context"
	"net/http"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

// dryRun makes the caller's own create, under its own credentials, and stores nothing.
func (c *create) dryRun(ctx context.Context) *blame.Cause {
	header := credentials(c.request.Header)
	header["Content-Type"] = c.request.Header["Content-Type"]
	query := c.request.URL.Query()
	query.Set("dryRun", "All")
	target := c.front.upstream.url.JoinPath(c.target.path()...)
	target.RawQuery = query.Encode()
	answer, err := c.front.upstream.askAt(ctx, c.request.Method, header, c.body, target)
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
