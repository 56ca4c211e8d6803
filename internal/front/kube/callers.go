package kube

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/access"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	maxCallers = 10_000
	// The API server is asked about a caller again after reviewEvery. Until it denies
	// them its last word stands, since an overloaded server needs the guard the most.
	reviewEvery = time.Minute
	acceptedFor = 24 * time.Hour
)

func callerKey(r *http.Request, t target) string {
	return front.Fingerprint(credentials(r.Header), nil, t.namespace, t.kind.Resource())
}

// callers remembers who may create pods or Jobs where. On a listener off loopback nobody else
// reaches admission, where they could drain a bucket or read a failure.
type callers struct {
	upstream *upstream
	secret   []byte                // whose holder needs no review, if there is one
	known    *cache.LRUExpireCache // of the time of the last review
	trials   *rate.Limiter         // creates of callers on whom the server gives no word
}

func newCallers(upstream *upstream, secret string) *callers {
	return &callers{upstream: upstream, secret: []byte(secret), known: cache.NewLRUExpireCache(maxCallers), trials: rate.NewLimiter(1, 10)}
}

func (c *callers) accepted(r *http.Request, t target) bool {
	_, ok := c.known.Get(callerKey(r, t))
	return ok || showsSecret(r, c.secret)
}

func (c *callers) accept(r *http.Request, t target) {
	c.known.Add(callerKey(r, t), time.Now(), acceptedFor)
}

// refused reports whether the API server denies the caller. If it does not say, a new
// caller is neither refused nor accepted.
func (c *callers) refused(r *http.Request, t target) bool {
	if showsSecret(r, c.secret) {
		return false
	}
	key := callerKey(r, t)
	if reviewed, ok := c.known.Get(key); ok {
		if time.Since(reviewed.(time.Time)) < reviewEvery {
			return false
		}
		c.accept(r, t) // so that this request alone asks
	}
	allowed, answered := c.review(r, t)
	if allowed {
		c.accept(r, t)
	} else if answered {
		c.known.Remove(key)
	}
	return answered && !allowed
}

func (c *callers) review(r *http.Request, t target) (allowed, answered bool) {
	header := credentials(r.Header)
	header.Set("Content-Type", runtime.ContentTypeJSON)
	answer, done, err := c.upstream.ask(r.Context(), http.MethodPost, header, access.Question("create", t.kind.Group(), t.kind.Resource(), t.namespace), access.Path)
	if err != nil {
		return false, false
	}
	defer done()
	switch {
	case answer.Status == http.StatusUnauthorized:
		return false, true
	case answer.Status == http.StatusForbidden: // a caller with a name may lack only the right to ask
		return false, header.Get("Authorization") == ""
	case !isSuccess(answer):
		return false, false
	}
	allowed, err = access.Allowed(answer.Body)
	return allowed, err == nil
}

// trialCreate lets the create itself show whether the API server accepts its caller.
func (f *Front) trialCreate(r *http.Request, t target) proxy.Create {
	return proxy.Create{
		Admit: f.admitUnread(t.namespace, f.callers.paceTrials),
		Settle: func(_ context.Context, answer *proxy.Answer, err error) *proxy.Answer {
			if err == nil && isSuccess(answer) {
				f.callers.accept(r, t)
			}
			return answer
		},
	}
}

// paceTrials returns the refusal of a trial that comes too soon.
func (c *callers) paceTrials() *proxy.Answer {
	if c.trials.Allow() {
		return nil
	}
	refusal := statusAnswer(http.StatusServiceUnavailable, "rmproxy: the API server does not say whether the caller may create pods", nil)
	refusal.Header.Set("Retry-After", "1")
	return refusal
}
