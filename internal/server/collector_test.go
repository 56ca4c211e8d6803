package server

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type fakeHeap struct {
	collected        chan struct{}
	bytes            int
	percent, shrinks atomic.Int64
}

func (h *fakeHeap) live() int              { return h.bytes }
func (h *fakeHeap) setPercent(percent int) { h.percent.Store(int64(percent)) }

func (h *fakeHeap) shrink() {
	h.shrinks.Add(1)
	h.collected <- struct{}{}
}

func TestCollectorIsPacedOnlyWhileBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &fakeHeap{collected: make(chan struct{}, 1)}
		h.setPercent(100)
		go pace(t.Context(), h.collected, h)
		for _, step := range []struct {
			name             string
			after            time.Duration
			liveMiB          int // 0 is no collection
			percent, shrinks int64
		}{
			{"a first collection", 0, 2, 100, 0},
			{"a late second", 5 * time.Second, 2, 100, 0},
			{"a quick third", time.Millisecond, 2, 200, 0},
			{"the heap has grown, however late", 5 * time.Second, 200, 60, 0},
			{"it has shrunk", time.Millisecond, 6, 125, 0},
			{"quiet", 11 * time.Second, 0, 100, 1},
			{"still quiet", time.Hour, 0, 100, 1},
			{"Go's periodic collection", 0, 2, 100, 1},
			{"quiet again", time.Hour, 0, 100, 2},
		} {
			time.Sleep(step.after)
			if synctest.Wait(); step.liveMiB > 0 {
				h.bytes = step.liveMiB << 20
				h.collected <- struct{}{}
			}
			synctest.Wait()
			if percent, shrinks := h.percent.Load(), h.shrinks.Load(); percent != step.percent || shrinks != step.shrinks {
				t.Errorf("%s: %d%% after %d shrinks, want %d%% after %d", step.name, percent, shrinks, step.percent, step.shrinks)
			}
		}
	})
}

func TestCollectionsAreHeardAgainAndAgain(t *testing.T) {
	collected := make(chan struct{}, 1)
	tellOfCollections(t.Context(), collected)
	for heard, tries := 0, 0; heard < 3; tries++ {
		if runtime.GC(); tries == 1000 {
			t.Fatalf("%d of %d collections were heard", heard, tries)
		}
		select {
		case <-collected:
			heard++
		default:
		}
	}
}
