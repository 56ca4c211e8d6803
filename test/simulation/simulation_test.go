package simulation

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"

	"k8s.io/klog/v2"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first episode; the others follow it")
	wanted     = flag.Int("faults", 2500, "run whole episodes until this many faults have hit")
	violations = flag.Int("violations", 1, "stop after this many episodes have failed")
	traced     = flag.Bool("trace", false, "print all that happens")
	seeded     = flag.Bool("seeded", false, "the runtime is the one that ./run builds")
)

// replayEvery spaces the episodes that are run again, to see that they repeat.
const replayEvery = 40

func TestSimulation(t *testing.T) {
	klog.LogToStderr(false) // client-go logs each watch that is cut
	klog.SetOutput(io.Discard)
	var total Tally
	digests, failed := map[uint64]uint64{}, 0
	for seed := *firstSeed; total.Faults() < *wanted && failed < *violations; seed++ {
		var trace io.Writer
		if *traced {
			trace = os.Stdout
		}
		fmt.Println("seed", seed) // a panic leaves no other trace of it
		result := episode(t, seed, trace)
		if total.Add(result.Tally); result.Violation != "" {
			failed++
			t.Errorf("%s\n  replay: make simulate SEED=%d FAULTS=1 TRACE=true", result.Violation, seed)
		}
		if *seeded && ((seed-*firstSeed)%replayEvery == 0 || result.Violation != "") {
			digests[seed] = result.Digest
		}
	}
	for seed, digest := range digests {
		if again := episode(t, seed, nil).Digest; again != digest {
			t.Errorf("seed %d did not repeat itself: the digests are %x and %x", seed, digest, again)
		}
	}
	t.Logf("from seed %d, with %d episodes run twice:\n%s", *firstSeed, len(digests), &total)
	if missing := total.Missing(); total.Faults() >= 20_000 && len(missing) > 0 {
		t.Errorf("these faults never hit: %q", missing)
	}
}

func episode(t *testing.T, seed uint64, trace io.Writer) Result {
	t.Helper()
	// The proxy syncs its state file, which takes real time on a disk.
	dir, err := os.MkdirTemp("/dev/shm", "rmproxy-simulation-") //nolint:usetesting // it must be in memory
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	if *seeded {
		runtime.GC()
	}
	return Episode(t, seed, dir, trace)
}
