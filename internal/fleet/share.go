package fleet

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// censusRound is long enough for each proxy to be counted in it, though one check be late.
	censusRound = 3 * checkInterval
	// A proxy that has never been counted takes the fleet to have assumedProxies, so that a
	// wrong URL slows its job and does not stop it. A small job starts at once.
	assumedProxies, assumedBurst = 100, 10
)

// A census is what a proxy knows of the fleet's size.
type census struct {
	round   int64 // the last in which it was counted
	proxies int
	at      time.Time // when there were last as many
}

// note is slow to believe in fewer proxies, since a store that comes back empty counts from one.
func (c *census) note(round int64, proxies int) {
	if c.round = round; proxies >= c.proxies || time.Since(c.at) > 2*censusRound {
		c.proxies, c.at = proxies, time.Now()
	}
}

// fallbackAmong is one proxy's rate and burst without the store, in a fleet of this size or with 0 of any.
func (s Settings) fallbackAmong(proxies int) (rate.Limit, int) {
	switch {
	case s.FallbackRate > 0:
		return rate.Limit(s.FallbackRate), int(math.Ceil(s.FallbackRate))
	case proxies == 0:
		return rate.Limit(max(s.Rate/assumedProxies, min(s.Rate, 1))), min(s.Burst, assumedBurst)
	default:
		return rate.Limit(s.Rate / float64(proxies)), max(s.Burst/proxies, 1)
	}
}

func (f *Fleet) countLocked(round int64, proxies int) {
	if f.cause != nil { // the outage is no evidence that proxies have left
		f.census.at = time.Now()
	}
	f.census.note(round, max(proxies, 1))
	limit, burst := f.settings.fallbackAmong(f.census.proxies)
	f.fallback.SetLimit(limit)
	f.fallback.SetBurst(burst)
}
