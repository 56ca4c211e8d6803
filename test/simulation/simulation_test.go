package simulation

import (
	"io"
	"testing"

	"k8s.io/klog/v2"

	"github.com/rmproxy/rmproxy/test/simulation/seeds"
)

func TestSimulation(t *testing.T) {
	klog.LogToStderr(false) // client-go logs each watch that is cut
	klog.SetOutput(io.Discard)
	seeds.Run(t, "kubernetes", func(t *testing.T, seed uint64, dir string, trace io.Writer) (Tally, string, uint64) {
		t.Helper()
		result := Episode(t, seed, dir, trace)
		return result.Tally, result.Violation, result.Digest
	})
}
