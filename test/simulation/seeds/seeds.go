// Package seeds runs a simulation's episodes, one for each seed, as its flags say.
package seeds

import (
	cryptorand "crypto/rand"
	"flag"
	"fmt"
	"io"
	"math/rand"
	"os"
	"runtime"
	"testing"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first episode; the others follow it")
	wanted     = flag.Int("faults", 2500, "run whole episodes until this many faults have hit")
	violations = flag.Int("violations", 1, "stop after this many episodes have failed")
	traced     = flag.Bool("trace", false, "print all that happens")
	seeded     = flag.Bool("seeded", false, "the runtime is the one that test/simulation/run builds")
)

// replayEvery spaces the episodes that are run again, to see that they repeat.
const replayEvery = 40

// A Tally counts what has happened in some episodes.
type Tally[T any] interface {
	*T
	fmt.Stringer
	Add(other T)
	Faults() int
	// Missing names the kinds of fault that have never hit.
	Missing() []string
}

// An Episode runs one seed, with the proxy's files in dir, and tells trace of all that happens if that is set.
// violation is the first check that failed, or "", and digest stands for all that happened.
type Episode[T any] func(t *testing.T, seed uint64, dir string, trace io.Writer) (tally T, violation string, digest uint64)

// Run fails the test with the command that replays a violation.
func Run[T any, P Tally[T]](t *testing.T, front string, episode Episode[T]) {
	t.Helper()
	_ = cryptorand.Text() // its first use sets a timer, which would set one episode apart
	total, digests, failed := P(new(T)), map[uint64]uint64{}, 0
	for seed := *firstSeed; total.Faults() < *wanted && failed < *violations; seed++ {
		var trace io.Writer
		if *traced {
			trace = os.Stdout
		}
		fmt.Println("seed", seed) // a panic leaves no other trace of it
		tally, violation, digest := episode.run(t, seed, trace)
		if total.Add(tally); violation != "" {
			failed++
			t.Errorf("%s\n  replay: make simulate FRONT=%s SEED=%d FAULTS=1 TRACE=true", violation, front, seed)
		}
		if *seeded && ((seed-*firstSeed)%replayEvery == 0 || violation != "") {
			digests[seed] = digest
		}
	}
	for seed, digest := range digests {
		if _, _, again := episode.run(t, seed, nil); again != digest {
			t.Errorf("seed %d did not repeat itself: the digests are %x and %x", seed, digest, again)
		}
	}
	t.Logf("%s, from seed %d, with %d episodes run twice:\n%s", front, *firstSeed, len(digests), total)
	if missing := total.Missing(); total.Faults() >= 20_000 && len(missing) > 0 {
		t.Errorf("these faults never hit: %q", missing)
	}
}

func (e Episode[T]) run(t *testing.T, seed uint64, trace io.Writer) (T, string, uint64) {
	t.Helper()
	// The proxy syncs its state file, which takes real time on a disk.
	dir, err := os.MkdirTemp("/dev/shm", "rmproxy-simulation-") //nolint:usetesting // it must be in memory
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	if *seeded {
		runtime.GC()
		// The runtime's numbers are the same throughout an instant, and this package draws until one suits it.
		rand.Seed(int64(seed)) //nolint:staticcheck // test/simulation/run has it work as it used to
	}
	return e(t, seed, dir, trace)
}
