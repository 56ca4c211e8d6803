package server

import (
	"log/slog"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestGoIsToldTheContainersMemory(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	t.Setenv("GOMEMLIMIT", "")
	limitMemory(memlimit.Limit(256<<20), slog.New(slog.DiscardHandler))
	if got := debug.SetMemoryLimit(-1); got != sidecarHeap {
		t.Errorf("the limit is %d, want the %d under which the limits are tested", got, sidecarHeap)
	}
}
