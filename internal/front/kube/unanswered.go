package kube

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	maxUnanswered = 10_000
	// A chase holds its create's body, and chaseCost more. One that finds no room is left to the caller's retry.
	maxChasedBytes, chaseCost = 16 << 20, 16 << 10
	// lookEvery spaces the look-ups for retries, which would otherwise load a sick server.
	lookEvery = 2 * time.Second
)

// chaseAfter is the pauses between look-ups for a caller who may never retry.
var chaseAfter = []time.Duration{10 * time.Second, 50 * time.Second}

// unanswered is a create, with its identical retries, that was sent and may or may not have
// stored its pod. Even a 404 does not settle that, since the write can land later.
type unanswered struct {
	sentAt time.Time

	mu       sync.Mutex
	start    *admission.Start // of the latest try; nil once the pod is accounted for
	uid      types.UID        // of the pod, once it is found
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
	u.mu.Lock()
	defer u.mu.Unlock()
	u.start = c.start
	return u
}

func (c *create) endUnanswered() {
	if u := c.unanswered(); u != nil {
		c.front.unanswered.Remove(c.key)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.start = nil
	}
}

// leaveUnanswered counts the failure, which the pod takes back if it turns up and runs.
func (c *create) leaveUnanswered(u *unanswered, failure admission.Event) {
	c.start.SetWorker(admission.Worker{}) // nothing would ever end it
	c.start.Report(failure)
	if c.key != "" {
		c.front.unanswered.Add(c.key, u, c.keep)
	}
	if size := int64(cap(c.body) + chaseCost); c.podName != "" && c.front.chased.TryAcquire(size) {
		watcher := c.front.watchers.Expect(c.front.ctx, c.scope)
		go func() {
			defer watcher.Expected() // it keeps its news meanwhile: a look-up of a Job does not show what its pods have done
			defer c.front.chased.Release(size)
			c.chase(c.front.ctx, u)
		}()
	}
}

func (c *create) chase(ctx context.Context, u *unanswered) {
	for _, pause := range chaseAfter {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		u.mu.Lock()
		latest := u.start == c.start
		u.mu.Unlock()
		if !latest {
			return
		}
		c.look(ctx, u)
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
	answer := c.look(ctx, u)
	if answer != nil {
		c.endUnanswered()
		answer.Status = http.StatusCreated
		answer.Header.Set(proxy.DecisionHeader, "replayed")
	}
	return answer
}

// look returns the server's answer with the pod of an unanswered create, and has that pod followed.
func (c *create) look(ctx context.Context, u *unanswered) *proxy.Answer {
	watcher := c.front.watchers.Expect(ctx, c.scope)
	defer watcher.Expected()
	answer, found, err := c.lookup().get(ctx)
	if err != nil || found == nil || !storedSince(found, answer, u.sentAt) || !madeFrom(found, c.sent()) {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, orphan := c.front.orphans.Get(found.UID); orphan {
		c.front.orphans.Remove(found.UID)
		u.uid = found.UID
	}
	if found.UID != u.uid {
		if u.start == nil || watcher.Follows(found.UID) {
			return nil // another create made it
		}
		c.follow(found, u.start, watcher)
		u.uid = found.UID
	} else if u.start != nil {
		u.start.Report(admission.Event{Phase: admission.Gone}) // a try after the one that made it
	}
	u.start = nil
	return c.replayable(answer, found.UID)
}
