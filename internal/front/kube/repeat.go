package kube

import (
	"context"
	"net/http"

	"github.com/rmproxy/rmproxy/proxy"
)

// These pace the dry runs for repeats, which pass no workload's bucket.
const repeatsPerSecond, repeatBurst = 20, 200

// conflict returns the server's 409 for a create that would be held, if its pod exists already.
// A refusal would have the caller go on asking for a worker that it has.
func (c *create) conflict(ctx context.Context) *proxy.Answer {
	// The pod of an unanswered create is due a 201.
	if c.podName == "" || c.applies() || !c.workload.Holds(c.template) || c.unanswered() != nil {
		return nil
	}
	watcher := c.front.watchers.Expect(ctx, c.scope)
	watcher.Expected()
	if !watcher.MayHave(c.target.kind, c.podName) || !c.front.repeats.Allow() {
		return nil
	}
	if answer, err := c.sendDry(ctx); err == nil && answer.Status == http.StatusConflict {
		return answer
	}
	return nil
}
