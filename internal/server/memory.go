package server

import (
	"log/slog"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// HeapShare leaves the rest of a container's memory for the program's file and the state's volume.
const HeapShare = 0.75

// limitMemory has the garbage collector work harder before the container is killed. GOMEMLIMIT overrides it.
func limitMemory(container memlimit.Provider, log *slog.Logger) {
	limit, err := memlimit.Set(memlimit.WithProvider(container), memlimit.WithRatio(HeapShare))
	if err == nil && limit < math.MaxInt64 { // most errors say that there are no cgroups
		log.Info("memory is limited", "heap_mib", limit>>20)
	}
}

// A capacity is what the callers of some listeners may have at one time.
type capacity struct {
	connections, requests, creates int
	// arrivingBytes is for headers that are not yet whole. Short ones take 25 times their size once parsed.
	arrivingBytes int
	// headerBytes is for those of requests in progress, beyond usualHeaderBytes each.
	headerBytes int
}

const (
	// sidecarHeap is that of a container of 256 MiB. A smaller one still has room for a job's whole line of creates.
	sidecarHeap = 192 << 20
	// requestCost is the heap for one request in progress: its connection, TLS, stacks, buffers and body.
	requestCost = 128 << 10
	// workerCost is the heap for one followed worker while it is restored, and for its part of a state file in memory.
	workerCost = 6 << 10
	// These hold however much memory there is.
	maxConnections, maxCreates = 5000, 4096
	// maxWorkers is all the pods of the largest Kubernetes cluster. Their state file is within its limit.
	maxWorkers = 150_000
)

var adminCapacity = capacity{connections: 256, requests: 256, arrivingBytes: 256 << 10, headerBytes: 1 << 20}

// frontCapacity is what fits in a heap. Creates leave room for watches and leases.
func frontCapacity(heap int64) capacity {
	requests := int(min(max(heap, sidecarHeap), 1<<35) / requestCost)
	connections := min(requests, maxConnections)
	return capacity{
		connections: connections, requests: requests, creates: connections * maxCreates / maxConnections,
		arrivingBytes: connections << 10, headerBytes: requests * (4 << 10),
	}
}

// makeRoom sizes the core and the fronts by the garbage collector's limit.
func (s *Server) makeRoom() {
	heap := debug.SetMemoryLimit(-1)
	s.core.SetMaxWorkers(int(min(max(heap, sidecarHeap)/workerCost, maxWorkers)))
	s.capacity = frontCapacity(heap)
	s.frontCrowd = newCrowd(s.capacity, s.log)
}
