package admission

import (
	"time"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// Phase is where a front has seen a worker to be.
type Phase int

// The phases of a worker. They may be reported in any order, and repeated.
const (
	// Accepted: the resource manager has it, and has not said where it will run.
	Accepted Phase = iota
	// Gated: its front has parked it, and not yet released it.
	Gated
	// Queued: it waits for capacity, for as long as that takes.
	Queued
	// Placed: it is on a node, and has the policy's StartTimeout to run.
	Placed
	// Granted: it is on a node, but only its manager brings news of it, so it has no deadline.
	Granted
	// Faltering: its node met an error and is trying again. It has a short grace to run.
	Faltering
	// Stuck: it has failed, unless it runs after all.
	Stuck
	// Unanswered: it was asked for and may not exist. Like Stuck, but outside the caps.
	Unanswered
	// Unseen: the front has lost sight of it. Its deadline stops and it leaves the caps.
	Unseen
	// Running: it runs.
	Running
	// Crashed: it ran and ended badly. It may be restarted, so Gone must follow in time.
	Crashed
	// Returned: its manager has given it up, and may yet show that it failed.
	Returned

	// The rest end a start.

	// Failed: it is over, through a fault other than its own exit.
	Failed
	// Aborted: it never ran, even if its front took it to be Running.
	Aborted
	// Succeeded: it ended well. Before the policy's MinRun, it may yet count as GivenUp does.
	Succeeded
	// GivenUp: its manager ended it before it was ready. It has failed if that keeps happening to its replacements.
	GivenUp
	// Gone: it is over, with no further verdict.
	Gone
)

// An Event is one piece of news about a worker.
type Event struct {
	Phase Phase
	Cause blame.Cause
	// Node is where it was placed, if that is known.
	Node string
	// Ran is how long the worker ran by the resource manager's account, for Crashed, Aborted and Succeeded.
	Ran time.Duration
	// RetriesFor is how long after it was placed the node of a Stuck worker still tries it again soon.
	RetriesFor time.Duration
	// Late means that the news was delayed, so that Ran is truer than the proxy's own clock.
	Late bool
	// Unready says of a Running worker that it cannot take work yet.
	Unready bool
	// Task says that the worker is meant to end, whatever its workload's others are.
	Task bool
}
