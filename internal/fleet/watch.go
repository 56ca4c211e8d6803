package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	// checkInterval keeps a connection warm, and the status true, while nothing starts.
	checkInterval = 5 * time.Second
	// eagerInterval takes its place while a job here fails, and so waits for news or may have some.
	eagerInterval = 2 * time.Second
	// retryInterval doubles in an outage, up to checkInterval.
	retryInterval = time.Second
	// returnWithin is stricter than a start's patience, or a store near that would come and go.
	returnWithin  = admission.StorePatience / 2
	maxCauseRunes = 300
)

var errSlow = errors.New("no answer in time")

// watch finds out that the store has gone or come back, so that no start has to. It keeps a
// connection that is only slow, and backs off: a fleet's TLS handshakes can keep a store down.
func (f *Fleet) watch() {
	// Only this goroutine changes f.store.
	defer func() { _ = f.store.Close() }()
	var err error
	for retry := retryInterval; ; {
		eager := false
		if err != nil {
			err = f.renew()
		}
		if err == nil {
			eager, err = f.exchange()
		}
		if err != nil {
			f.fallBack(err)
		} else if !f.Shared() {
			f.tryReturn()
		}

		select {
		case <-f.lost:
		default:
		}
		pause := checkInterval
		if f.Shared() {
			if retry = retryInterval; eager {
				pause = eagerInterval
			}
		} else {
			pause, retry = retry, min(2*retry, checkInterval)
		}
		if !f.rest(pause) {
			return
		}
	}
}

// rest waits a little less than the pause, to keep a fleet's proxies out of step.
func (f *Fleet) rest(pause time.Duration) bool {
	select {
	case <-time.After(pause - rand.N(pause/4)):
		return true
	case <-f.lost:
		return f.rest(retryInterval)
	case <-f.open.Done():
		return false
	}
}

func (f *Fleet) check(within time.Duration) error {
	asked := f.store
	_, err := call(f, time.Now().Add(within), func(ctx context.Context) (admission.Grant, error) { return admission.Grant{}, asked.check(ctx) })
	return err
}

// renew starts afresh: the password, the authorities or the master may have changed.
func (f *Fleet) renew() error {
	next, err := f.connect(f.settings)
	if err != nil {
		return err
	}
	f.mu.Lock()
	old := f.store
	f.store = next
	f.mu.Unlock()
	_ = old.Close()
	return nil
}

func (f *Fleet) tryReturn() {
	if err := f.check(returnWithin); err != nil {
		f.fallBack(err)
		return
	}
	f.mu.Lock()
	f.cause, f.outage = nil, nil
	f.voidFallbackLocked()
	f.mu.Unlock()
	f.log.Info("the fleet's store answers again: the limit is shared")
}

// fallBack notes that the store has failed.
func (f *Fleet) fallBack(cause error) {
	cause = errors.New(strings.Join(strings.Fields(fmt.Sprintf("%.*s", maxCauseRunes, cause)), " "))
	if f.open.Err() != nil {
		return
	}
	f.mu.Lock()
	first := f.cause == nil
	if f.cause = cause; first {
		f.counts.Fallbacks++
		f.outage, f.back = context.WithCancel(f.open)
		select {
		case f.lost <- struct{}{}:
		default:
		}
	}
	f.mu.Unlock()
	if first {
		f.log.Warn("the fleet's store does not answer: this proxy keeps to fleet.fallback_rate",
			"fallback_rate", f.Status().FallbackRate, "cause", cause.Error())
	}
}
