package kube

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	maxUnanswered = 10_000
	// lookEvery spaces the look-ups for retries, which would otherwise load a sick server.
	lookEvery = 2 * time.Second
)

// unanswered is a create, with its identical retries, that was sent and may or may not have
// stored its pod. Even a 404 does not settle that, since the write can land later.
type unanswered struct {
	sentAt time.Time

	mu       sync.Mutex
	start    *admission.Start // of the latest try, unless that is left to the watch
	lastLook time.Time
}

func (c *create) unanswered() *unanswered {
	if u, ok := c.front.unanswered.Get(c.key); ok {
		return u.(*unanswered)
	}
	return nil
}

// joinUnanswered makes this create the latest try of those that are unanswered.
func (c *create) joinUnanswered() *unanswered {
	u := c.unanswered()
	if u == nil {
		u = &unanswered{sentAt: c.sentAt}
	}
	u.swapStart(c.start)
	return u
}

func (u *unanswered) swapStart(start *admission.Start) (former *admission.Start) {
	u.mu.Lock()
	defer u.mu.Unlock()
	former, u.start = u.start, start
	return former
}

// leaveUnanswered counts the failure, which the pod takes back if it turns up and runs. The watch
// looks for that pod, or if it is parked, the lot.
func (c *create) leaveUnanswered(u *unanswered, failure admission.Event) {
	if c.start.Report(failure); !c.start.Parked() {
		u.swapStart(nil)
		c.watcher.Foresee(c.start, podwatch.Origin{Workload: c.workload.Name(), Profile: c.traits.Profile, Template: c.template}, c.sentAt)
	}
	if c.key != "" {
		c.front.unanswered.Add(c.key, u, c.keep)
	}
}

func (c *create) settleFailedSend(ctx context.Context, failure admission.Event) *proxy.Answer {
	if failure.Phase != admission.Unanswered {
		c.start.Report(failure)
		return nil
	}
	u := c.joinUnanswered()
	if c.podName != "" {
		if answer := front.Instead(c.front.core, func() *proxy.Answer { return c.resolve(ctx, u) }); answer != nil {
			return answer
		}
	}
	c.leaveUnanswered(u, failure)
	return nil
}

func (c *create) settleOnRetry(ctx context.Context) *proxy.Answer {
	u := c.unanswered()
	if u == nil {
		return nil
	}
	u.mu.Lock()
	due := time.Since(u.lastLook) >= lookEvery
	if due {
		u.lastLook = time.Now()
	}
	u.mu.Unlock()
	if !due {
		return nil
	}
	return c.resolve(ctx, u)
}

// resolve gives the answer that an unanswered create was due, if the pod is there.
func (c *create) resolve(ctx context.Context, u *unanswered) *proxy.Answer {
	watcher := c.front.watchers.Expect(ctx, c.scope)
	defer watcher.Expected()
	answer, found, err := c.lookup().get(ctx)
	if err != nil || found == nil || !storedSince(found, answer, u.sentAt) || !madeFrom(found, c.sent()) {
		return nil
	}
	free, followed := watcher.Claim(found.UID)
	_, orphan := c.front.orphans.Get(found.UID)
	if !free && !orphan {
		return nil // another create made it
	}
	c.front.orphans.Remove(found.UID)
	c.front.unanswered.Remove(c.key)
	switch start := u.swapStart(nil); {
	case start == nil:
	case followed || orphan: // this is a try after the one that made it
		start.Report(admission.Event{Phase: admission.Gone})
	default:
		c.follow(found, start, watcher)
	}
	answer.Status = http.StatusCreated
	answer.Header.Set(proxy.DecisionHeader, "replayed")
	return c.replayable(answer, found.UID)
}
