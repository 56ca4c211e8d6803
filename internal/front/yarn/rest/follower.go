package rest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	maxFollowed    = 1000
	pollsPerSecond = 20
	// An application is polled at a tenth of its age, within these limits.
	minPollInterval = 500 * time.Millisecond
	maxPollInterval = 10 * time.Second
	// lostAfter is how long polls may fail before an application is given up.
	lostAfter = 10 * time.Minute

	maxKnownIDs = 10_000
	knownFor    = time.Hour
)

// A follower polls applications until their outcome is known.
type follower struct {
	cluster *cluster
	log     *slog.Logger
	places  *semaphore.Weighted
	pace    *rate.Limiter
	warning rate.Sometimes
	ctx     context.Context
	cancel  context.CancelFunc
}

func newFollower(cluster *cluster, log *slog.Logger) *follower {
	ctx, cancel := context.WithCancel(context.Background())
	return &follower{
		cluster: cluster, log: log, ctx: ctx, cancel: cancel,
		places:  semaphore.NewWeighted(maxFollowed),
		pace:    rate.NewLimiter(pollsPerSecond, 1),
		warning: rate.Sometimes{Interval: time.Minute},
	}
}

func (f *follower) follow(a *application) {
	if !f.places.TryAcquire(1) {
		f.lose(a, front.OwnError(errors.New("too many applications are being followed")))
		return
	}
	a.acceptedAt, a.waitingAt = time.Now(), time.Now()
	a.tell(admission.Accepted)
	go func() {
		defer f.places.Release(1)
		f.poll(a)
	}()
}

func (f *follower) poll(a *application) {
	for seenAt := a.acceptedAt; f.wait(time.Since(a.acceptedAt) / 10); {
		report, err := lookUp(f.ctx, f.cluster, a.rights, a.id)
		switch {
		case f.ctx.Err() != nil:
			return
		case err != nil:
			f.lose(a, err)
			if errors.Is(err, errDenied) || errors.Is(err, errNotFound) || time.Since(seenAt) >= lostAfter {
				return
			}
		case !a.take(report):
			return
		default:
			seenAt = time.Now()
		}
	}
}

// wait returns false when the follower is closed.
func (f *follower) wait(interval time.Duration) bool {
	select {
	case <-time.After(min(max(interval, minPollInterval), maxPollInterval)):
		return f.pace.Wait(f.ctx) == nil
	case <-f.ctx.Done():
		return false
	}
}

func (f *follower) lose(a *application, cause error) {
	a.tell(admission.Unseen)
	f.warning.Do(func() {
		f.log.Warn("cannot see a YARN application, so its failure would not count", "application", a.id, "error", front.Describe(cause))
	})
}

func (f *follower) close() {
	f.cancel()
	_ = f.places.Acquire(context.Background(), maxFollowed) // fails only with its context
	f.places.Release(maxFollowed)
}

// A Register holds the ids of the applications that were accepted. The fronts of one cluster
// share it, since a client that loses an answer repeats its submit at the next listener.
type Register struct {
	mu    sync.Mutex // makes claim atomic
	known *cache.LRUExpireCache
}

// NewRegister returns an empty register.
func NewRegister() *Register { return &Register{known: cache.NewLRUExpireCache(maxKnownIDs)} }

func (r *Register) knows(id string) bool {
	_, ok := r.known.Get(id)
	return ok
}

// claim is true for the first to bring an id, so that each application counts once.
func (r *Register) claim(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.knows(id) {
		return false
	}
	r.known.Add(id, true, knownFor)
	return true
}
