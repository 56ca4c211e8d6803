package breaker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCooldownMakesUpForSlowRounds(t *testing.T) {
	// The outage is 2 minutes old when the probe fails, and jitter adds up to 2 s.
	for round, want := range map[time.Duration]time.Duration{time.Second: 30 * time.Second, 6 * time.Second: 21 * time.Second, time.Minute: 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b, _ := New(Config{Failures: 1, Window: time.Minute, Cooldown: 10 * time.Second, MaxCooldown: time.Minute}, Hooks{})
			b.Adopt("a").Unlaunched("no file")
			time.Sleep(2*time.Minute - round)
			probe, _ := b.Allow("a")
			time.Sleep(round)
			probe.Unlaunched("no file")
			if got := b.Status().RetryIn; got < want || got > want+maxJitter {
				t.Errorf("after a round of %v the cool-down is %v, want %v", round, got, want)
			}
		})
	}
}
