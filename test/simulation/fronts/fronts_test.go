package fronts

import (
	"flag"
	"io"
	"testing"
	"testing/synctest"

	"github.com/rmproxy/rmproxy/test/simulation/seeds"
)

// TestMain keeps a plain run short: a fault costs more here than on Kubernetes.
func TestMain(m *testing.M) {
	must(flag.Set("faults", "600"))
	m.Run()
}

func TestYARN(t *testing.T)  { seeds.Run(t, "yarn", episodeOn(newYARN)) }
func TestMesos(t *testing.T) { seeds.Run(t, "mesos", episodeOn(newMesos)) }

func episodeOn(newStage func(*world) stage) seeds.Episode[tally] {
	return func(t *testing.T, seed uint64, dir string, trace io.Writer) (tally, string, uint64) {
		t.Helper()
		w := &world{dir: dir, trace: trace}
		synctest.Test(t, func(*testing.T) { w.run(seed, newStage) })
		return w.tally, w.violation, w.digest
	}
}
