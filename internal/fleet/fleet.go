// Package fleet is one start rate for many proxies. The bucket is in Valkey or Redis, on
// that server's clock. While the server is slow or away, a bucket of the proxy's own stands in.
// The same store counts the proxies, and carries their news of failing nodes and images.
package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// Settings are a fleet's limit and the way to its store.
type Settings struct {
	Name  string
	Rate  float64
	Burst int
	// FallbackRate is this proxy's own limit while the store does not answer. With 0 it is a share of Rate.
	FallbackRate float64
	// Core, if set, tells the fleet its news and hears that of the others.
	Core *admission.Core

	Location Location
	// URL is the Location as the user wrote it, for the log.
	URL string
	// PasswordFile and CAFile are read anew, with ReadFile, after each failure of the store.
	PasswordFile, CAFile string
	ReadFile             func(path string) (string, error)
}

// A Location says where the store is.
type Location struct {
	// Addresses holds the store's HOST:PORT, or with a Master those of its Sentinels.
	Addresses []string
	Master    string
	User      string
	DB        int
	TLS       bool
}

// Fleet is an admission.Fleet. It is safe for concurrent use.
type Fleet struct {
	settings Settings
	log      *slog.Logger
	connect  func(Settings) (store, error)
	open     context.Context
	close    context.CancelFunc
	watching sync.WaitGroup
	lost     chan struct{} // tells the watcher of a fallback

	mu       sync.Mutex
	store    store
	fallback *rate.Limiter
	census   census
	news     admission.News
	cause    error              // of the fallback; nil while the limit is shared
	outage   context.Context    // ends when the store is back
	back     context.CancelFunc // ends outage
	counts   admission.FleetCounts
}

// Open cannot fail: without its store, or the files that it takes to reach it, a fleet falls back.
func Open(settings Settings, log *slog.Logger) *Fleet { return open(settings, log, newValkey) }

func open(settings Settings, log *slog.Logger, connect func(Settings) (store, error)) *Fleet {
	first, err := connect(settings)
	if err != nil {
		first = unreachable{err}
	}
	f := &Fleet{
		settings: settings, log: log.With("fleet", settings.Name), connect: connect, store: first, lost: make(chan struct{}, 1),
	}
	f.fallback = rate.NewLimiter(settings.fallbackAmong(0))
	f.open, f.close = context.WithCancel(context.Background())
	f.log.Info("fleet limit set", "url", settings.URL, "rate", settings.Rate, "burst", settings.Burst)
	f.watching.Go(f.watch)
	return f
}

// Close voids the turns that are awaited. Take the fleet from its core first.
func (f *Fleet) Close() {
	f.close()
	f.watching.Wait()
}

// Take implements admission.Fleet.
func (f *Fleet) Take(n int, deadline time.Time) admission.Grant {
	f.mu.Lock()
	asked, shared := f.store, f.cause == nil
	f.mu.Unlock()
	if !shared {
		return f.takeFallback(n)
	}
	began := time.Now()
	grant, err := call(f, deadline, func(ctx context.Context) (admission.Grant, error) { return asked.take(ctx, n) })
	f.mu.Lock()
	f.counts.Calls++
	f.counts.CallTime += time.Since(began)
	f.counts.SharedTokens += grant.Count
	f.mu.Unlock()
	if err != nil {
		f.fallBack(err)
		return f.takeFallback(n)
	}
	grant.Void = f.open.Done()
	return grant
}

func (f *Fleet) takeFallback(n int) admission.Grant {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	free := max(int(f.fallback.TokensAt(now)), 0)
	grant := admission.Grant{Count: max(min(n, free), 1), Void: f.open.Done()}
	grant.Wait, grant.Left = f.fallback.ReserveN(now, grant.Count).DelayFrom(now), max(free-grant.Count, 0)
	if f.outage != nil {
		grant.Void = f.outage.Done()
	}
	f.counts.FallbackTokens += grant.Count
	return grant
}

// voidFallbackLocked ends the turns that wait for the fallback, and takes them out of its
// line. Left there, they would pile up from one outage to the next.
func (f *Fleet) voidFallbackLocked() {
	f.back()
	if now := time.Now(); f.fallback.TokensAt(now) < 0 {
		f.fallback = rate.NewLimiter(f.fallback.Limit(), f.fallback.Burst())
		f.fallback.AllowN(now, f.fallback.Burst())
	}
}

// call returns by the deadline, whatever the client is stuck in.
func call[T any](f *Fleet, deadline time.Time, do func(context.Context) (T, error)) (none T, _ error) {
	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		ctx, cancel := context.WithTimeout(f.open, callTimeout)
		defer cancel()
		defer func() {
			// redis_rate panics on an answer of the wrong shape.
			if failure := recover(); failure != nil {
				answered <- answer{err: fmt.Errorf("the answer makes no sense: %v", failure)}
			}
		}()
		value, err := do(ctx)
		answered <- answer{value, err}
	}()
	select {
	case a := <-answered:
		return a.value, a.err
	case <-time.After(time.Until(deadline)):
		return none, errSlow
	case <-f.open.Done():
		return none, f.open.Err()
	}
}

// Shared implements admission.Fleet.
func (f *Fleet) Shared() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cause == nil
}

// Rule implements admission.Fleet.
func (f *Fleet) Rule() string {
	switch s := f.Status(); {
	case s.Shared:
		return fmt.Sprintf("the fleet's limit is reached: fleet.rate = %.6g starts a second, with a burst of %d, for all proxies in the fleet %s",
			s.Rate, s.Burst, s.Name)
	case f.settings.FallbackRate == 0:
		return fmt.Sprintf("the fleet's store does not answer, and this proxy keeps to its share of fleet.rate, %.3g starts a second", s.FallbackRate)
	default:
		return fmt.Sprintf("the fleet's store does not answer, and this proxy keeps to fleet.fallback_rate = %.6g starts a second", s.FallbackRate)
	}
}

// Status reports the limit in force and the counts.
func (f *Fleet) Status() admission.FleetStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.settings
	status := admission.FleetStatus{
		Name: c.Name, Rate: c.Rate, Burst: c.Burst, FallbackRate: float64(f.fallback.Limit()), Shared: f.cause == nil, FleetCounts: f.counts,
		Proxies: f.census.proxies,
	}
	if f.cause != nil {
		status.Cause = f.cause.Error()
	} else {
		status.News = f.news
	}
	return status
}
