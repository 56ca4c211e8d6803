// Package faults puts a working proxy through a seeded series of faults, and checks
// that its promises hold. docs/testing.md describes a run.
package faults

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

// A Fault is one thing that goes wrong for a while.
type Fault struct {
	Name  string
	Begin func() (end func())
	// Fatal says that it ends the proxy's process, and with it the evidence of any leak.
	Fatal bool
}

// A Run is one test's series of faults.
type Run struct {
	tb     testing.TB
	seed   uint64
	length time.Duration
	random *rand.Rand
	// Struck counts the faults so far.
	Struck int
}

// NewRun reads RMPROXY_FAULTS_FOR and RMPROXY_FAULTS_SEED. Without the first, each half of
// the run is one round.
func NewRun(tb testing.TB) *Run {
	tb.Helper()
	length, badLength := time.ParseDuration(cmp.Or(os.Getenv("RMPROXY_FAULTS_FOR"), "0s"))
	seed, badSeed := strconv.ParseUint(cmp.Or(os.Getenv("RMPROXY_FAULTS_SEED"), "1"), 10, 64)
	if err := errors.Join(badLength, badSeed); err != nil {
		tb.Fatalf("RMPROXY_FAULTS_FOR takes a duration such as 30m, and RMPROXY_FAULTS_SEED a number: %v", err)
	}
	tb.Logf("RMPROXY_FAULTS_SEED=%d RMPROXY_FAULTS_FOR=%v", seed, length)
	r := &Run{tb: tb, seed: seed, length: length}
	r.random = r.Random(0)
	return r
}

// Random returns one of the seed's streams, for one goroutine. The run itself has stream 0.
func (r *Run) Random(stream int) *rand.Rand { return rand.New(rand.NewPCG(r.seed, uint64(stream))) }

// Strike overlaps each fault of the upstream's with one of the proxy's, in rounds that
// have every fault. The second half of the run spares the process, so that a leak adds up.
func (r *Run) Strike(upstream []Fault, proxy *Proxy) {
	own := proxy.faults(r.random)
	r.half(upstream, own)
	r.half(upstream, slices.DeleteFunc(own, func(f Fault) bool { return f.Fatal }))
}

func (r *Run) half(upstream, own []Fault) {
	for end := time.Now().Add(r.length / 2); ; {
		these, those := r.random.Perm(len(upstream)), r.random.Perm(len(own))
		for i := range max(len(these), len(those)) {
			r.overlap(upstream[these[i%len(these)]], own[those[i%len(those)]])
		}
		if time.Now().After(end) || r.tb.Failed() {
			return
		}
	}
}

func (r *Run) overlap(first, second Fault) {
	if r.random.IntN(2) == 0 {
		first, second = second, first
	}
	lead, both, calm := between(r.random, 0, time.Second), between(r.random, time.Second, 2*time.Second), between(r.random, time.Second, 3*time.Second)
	// Now and then a fault outlasts the proxy's timeouts for pings, watches and creates.
	if r.length > 0 && r.random.IntN(20) == 0 {
		both = between(r.random, 15*time.Second, 50*time.Second)
	}
	r.tb.Logf("%s %s, and %s, for %v", time.Now().Format("15:04:05.000"), first.Name, second.Name, both.Round(time.Millisecond))
	r.Struck += 2
	func() {
		defer first.Begin()()
		time.Sleep(lead)
		defer second.Begin()()
		time.Sleep(both)
	}()
	time.Sleep(calm)
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
