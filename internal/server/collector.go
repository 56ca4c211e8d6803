package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is the garbage between two collections of a busy proxy, or leastPercent of the live
	// heap if that is more. On Go's defaults a small heap is collected after every hundred creates.
	headroom, leastPercent = 8 << 20, 60
	// A proxy is busy if it collects twice within busyWithin, and quiet after quietAfter with no collection.
	busyWithin, quietAfter = time.Second, 10 * time.Second

	// Go lets a heap grow by defaultPercent, and takes none to be smaller than leastHeap.
	defaultPercent, leastHeap = 100, 4 << 20
)

// PaceCollector has a busy proxy collect its garbage less often, and a quiet one hand its spare
// memory back, until ctx ends. GOGC turns it off, and a limit on memory still holds.
func PaceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	collected := make(chan struct{}, 1)
	tellOfCollections(ctx, collected)
	pace(ctx, collected, goHeap{})
}

// tellOfCollections leaves a piece of garbage for each collection to find.
func tellOfCollections(ctx context.Context, collected chan<- struct{}) {
	runtime.AddCleanup(new(*byte), func(struct{}) {
		if ctx.Err() == nil {
			tellOfCollections(ctx, collected)
		}
		select {
		case collected <- struct{}{}:
		default:
		}
	}, struct{}{})
}

type heap interface {
	live() int
	setPercent(percent int)
	// shrink is a collection too.
	shrink()
}

func pace(ctx context.Context, collected <-chan struct{}, h heap) {
	var last, shrunk time.Time
	percent, quiet := defaultPercent, time.After(quietAfter)
	set := func(to int) {
		if to != percent { // each change stops the world
			percent = to
			h.setPercent(to)
		}
	}
	for {
		select {
		case <-collected:
			if time.Since(last) < busyWithin || percent > defaultPercent {
				set(busyPercent(h.live()))
			}
			if last = time.Now(); time.Since(shrunk) >= busyWithin { // or it was our own
				quiet = time.After(quietAfter)
			}
		case <-quiet:
			set(defaultPercent)
			h.shrink()
			shrunk = time.Now()
		case <-ctx.Done():
			return
		}
	}
}

// busyPercent is in steps, so that it seldom changes.
func busyPercent(live int) int {
	const step = 25
	return max(100*headroom/max(live, leastHeap)/step*step, leastPercent)
}

type goHeap struct{}

func (goHeap) live() int {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

func (goHeap) setPercent(percent int) { debug.SetGCPercent(percent) }
func (goHeap) shrink()                { debug.FreeOSMemory() }
