package server

import (
	"log/slog"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// heapShare leaves the rest of a container's memory for the program's file and the state's volume.
const heapShare = 0.8

// limitMemory has the garbage collector work harder before the container is killed. GOMEMLIMIT overrides it.
func limitMemory(container memlimit.Provider, log *slog.Logger) {
	limit, err := memlimit.Set(memlimit.WithProvider(container), memlimit.WithRatio(heapShare))
	if err == nil && limit < math.MaxInt64 { // most errors say that there are no cgroups
		log.Info("memory is limited", "heap_mib", limit>>20)
	}
}
