package rest

import (
	"context"
	"errors"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/yarn/diagnostics"
)

// queuedAfter tells waiting for capacity from waiting for the next heartbeat of a node.
// A probe that is queued gives its place to another.
const queuedAfter = 10 * time.Second

// A report is what the ResourceManager says of an application.
type report struct {
	State        string `json:"state"`
	FinalStatus  string `json:"finalStatus"`
	Diagnostics  string `json:"diagnostics"`
	MasterHost   string `json:"amHostHttpAddress"`
	LaunchTime   int64  `json:"launchTime"`
	FinishedTime int64  `json:"finishedTime"`
}

func lookUp(ctx context.Context, c *cluster, as rights, id string) (report, error) {
	reply, err := ask[struct{ App report }](ctx, c, as, appsPath, id)
	if err == nil && reply.App.State == "" {
		err = front.OwnError(errors.New("the reply describes no application"))
	}
	// A longer text would be held, and searched for its cause, outside the turn of its reply.
	if text, half := reply.App.Diagnostics, front.UsualBodyBytes; len(text) > 2*half {
		reply.App.Diagnostics = text[:half] + text[len(text)-half:]
	}
	return reply.App, err
}

func (r report) ended() bool {
	return r.State == "FINISHED" || r.State == "FAILED" || r.State == "KILLED"
}

// An application is a start that the ResourceManager has accepted.
type application struct {
	id       string
	rights   rights
	workload *admission.Workload
	start    *admission.Start

	acceptedAt time.Time
	waitingAt  time.Time // when it was last known not to have run
	runningAt  time.Time // when it was first seen to run
}

// take passes a report on to admission, and returns false once there is no more to learn.
func (a *application) take(r report) bool {
	if r.ended() {
		a.start.Report(a.ending(r))
		a.tell(admission.Gone)
		return false
	}
	if r.State == "RUNNING" {
		return a.runs()
	}
	if a.runningAt.IsZero() {
		a.waitingAt = time.Now()
	}
	switch {
	case r.MasterHost != "":
		a.start.Report(admission.Event{Phase: admission.Placed, Cause: blame.Cause{Text: "its master has not registered"}})
	case time.Since(a.acceptedAt) >= queuedAfter:
		a.tell(admission.Queued)
	default:
		a.tell(admission.Accepted)
	}
	return true
}

func (a *application) runs() bool {
	if a.runningAt.IsZero() {
		a.runningAt = time.Now()
	}
	a.tell(admission.Running)
	// Once it has lasted, only a cap needs to know when it ends.
	if policy := a.workload.Policy(); policy.MaxLive == 0 && time.Since(a.runningAt) >= policy.Breaker.StableAfter {
		a.tell(admission.Succeeded)
		return false
	}
	return true
}

func (a *application) ending(r report) admission.Event {
	switch {
	case r.FinalStatus == "SUCCEEDED":
		return admission.Event{Phase: admission.Succeeded}
	case r.State != "FAILED" && r.FinalStatus != "FAILED":
		return admission.Event{Phase: admission.Gone} // killed or stopped
	}
	// Both are upper bounds: polls come late, and a launch comes before the master registers.
	ran := time.Since(a.waitingAt)
	if r.LaunchTime > 0 {
		ran = min(ran, time.Duration(r.FinishedTime-r.LaunchTime)*time.Millisecond)
	}
	cause := diagnostics.Explain("ApplicationFailed", r.Diagnostics)
	cause.Suspects = blame.Template | blame.Node
	event := admission.Event{Phase: admission.Crashed, Cause: cause, Ran: ran, Late: true}
	// Only a master that has registered can finish. Any other is taken never to have run,
	// unless it was out of sight for long enough.
	if r.State == "FAILED" && a.runningAt.IsZero() && ran < 2*maxPollInterval {
		event.Phase = admission.Failed
	}
	return event
}

func (a *application) tell(phase admission.Phase) { a.start.Report(admission.Event{Phase: phase}) }
