package hrpc

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxHandshakeFrame is all that a stranger can make the relay hold.
	maxHandshakeFrame = 64 << 10
	// maxRequestFrame holds some 100,000 asks: ten for each node of the largest clusters.
	maxRequestFrame = 16 << 20
	// maxResponseFrame holds some 80,000 containers, or 4,900 that each failed with the 10,000 characters
	// of diagnostics that a NodeManager keeps. A Handler may make one copy of it.
	maxResponseFrame = 48 << 20
	// maxAskedFrame holds 100 such failures on one node.
	maxAskedFrame = 1 << 20

	// A frame is large past smallFrame, and a WRAP past the usual maxbuf.
	smallFrame, smallWrap = 16 << 10, 64<<10 + envelope
	// envelope is more than a WRAP adds to what it carries.
	envelope = 1 << 10
	// largeFrameTimeout keeps a peer that stalls in a large frame from holding up those of others.
	largeFrameTimeout = time.Minute
)

// An allowance is what one connection may read. The large frames of all a relay's connections share
// room for the largest, and wait for it unread.
type allowance struct {
	limit int

	// With no room, as in a handshake, the rest is not used.
	room *semaphore.Weighted
	ctx  context.Context
	stop func(error)
	held atomic.Int64
	// Of the frame that is arriving.
	reserved int64
	deadline *time.Timer
}

func newRoom(limit int) *semaphore.Weighted { return semaphore.NewWeighted(int64(limit + envelope)) }

// reserve waits for room for the frame that is arriving, or for a WRAP of it.
func (a *allowance) reserve(size int) error {
	if a.room == nil || int64(size) <= a.reserved {
		return nil
	}
	a.release(a.arrived()) // Those who held some while they waited could wait for each other.
	if err := a.room.Acquire(a.ctx, int64(size)); err != nil {
		return err
	}
	a.held.Add(int64(size))
	a.reserved, a.deadline = int64(size), stopIfSlow(a.stop)
	return nil
}

// arrived returns what the frame holds until it is released.
func (a *allowance) arrived() (reserved int64) {
	if reserved, a.reserved = a.reserved, 0; reserved > 0 {
		a.deadline.Stop()
	}
	return reserved
}

func (a *allowance) release(reserved int64) {
	if reserved > 0 {
		a.held.Add(-reserved)
		a.room.Release(reserved)
	}
}

// close releases the frames that the connection has left behind.
func (a *allowance) close() { a.release(a.held.Load()) }

func stopIfSlow(stop func(error)) *time.Timer {
	return time.AfterFunc(largeFrameTimeout, func() { stop(fmt.Errorf("a large frame took over %v to pass", largeFrameTimeout)) })
}
