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
	limitMemory(memlimit.Limit(10<<30), slog.New(slog.DiscardHandler))
	if got := debug.SetMemoryLimit(-1); got != 8<<30 {
		t.Errorf("the limit is %d, want 8 GiB of 10", got)
	}
}
