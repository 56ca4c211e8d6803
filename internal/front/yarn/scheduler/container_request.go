package scheduler

import (
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	unknown = -1
	// maxAsked bounds a row's count at the server, as each ask there is a start in memory.
	maxAsked = 10_000
	// capacityWait is how long an ask goes unmet before it counts as waiting for capacity.
	capacityWait = 10 * time.Second
	// A master that holds a container on trial for keepTime and keepBeats wants it.
	keepTime  = 3 * time.Second
	keepBeats = 3
)

// A containerRequest is the demand for one kind of container. The server keeps it as one
// row of its table, which each ask overwrites.
type containerRequest struct {
	kind      kind
	slot      slot
	ask       wire.Message // the master's latest, as the pattern for ours
	lastAsked time.Time
	demand    *admission.Demand // for what is wanted and not admitted

	// The master's side.
	told      int       // its latest count
	delivered int       // containers that it has been given since
	repeating bool      // its next count is a repeat, after it registered again
	wantedAt  time.Time // since when it has been owed any
	wanted    int       // containers that it is surely owed
	doubted   int       // and those that it may have asked for by mistake
	trial     *trial
	lost      int // containers that have ended badly and, for a scheduling request, not been asked for again

	// The server's side.
	asked      []admitted // what its row should hold, oldest first
	withdrawn  []admitted // taken off the row; the next reply may still grant them
	atServer   int        // what its row does hold, or unknown
	sending    int        // the count in the heartbeat under way, or unknown
	accepted   bool       // it has taken this row before
	lastGrants int        // in the last reply
	rejected   int        // in the last reply
	batched    bool       // the server adds each count to the row, and takes nothing off it
	settled    bool       // the last heartbeat neither changed the row nor drew on it
}

// An admitted is one start on its way from the master's ask to the server's grant.
type admitted struct {
	start *admission.Start
	// Its story, which is traced when it is granted: a heartbeat carries many starts, and
	// most heartbeats none.
	wantedAt, admittedAt time.Time
	queued               bool // it is known to wait for capacity
}

// A trial is one container given to find out whether the doubted ones are wanted.
type trial struct {
	grantedAt time.Time // zero until then
	beats     int
}

// tell takes the master's count, and returns by how much its demand has grown.
//
// A master that never removes a request once it is met sends its lifetime total: 16, then
// 17 to replace one worker. A correct master that wants 17 more can send the same. So when
// a count rises although containers were delivered, only the rise is taken on trust.
func (r *containerRequest) tell(ask wire.Message, stale bool) int {
	count, repeating := max(int(int32(ask.Int(askCount, 0))), 0), r.repeating
	if r.ask != nil && !slices.Equal(ask.WithInt(askCount, 0), r.ask) {
		r.atServer = unknown // it differs in more than its count
	}
	r.ask, r.repeating = ask.WithInt(askCount, 0), false
	if count == r.told && r.delivered == 0 {
		return 0
	}
	if r.trial != nil && r.trial.grantedAt.IsZero() {
		r.wanted--
	}
	before, unseen := r.wanted, 0
	if stale {
		unseen = min(r.lastGrants, r.delivered)
	}
	owed := max(count-unseen, 0)
	r.wanted = owed
	if count > r.told || count == r.told && repeating {
		r.wanted = min(owed, before+count-r.told)
	}
	if before == 0 {
		r.wantedAt = time.Now()
	}
	r.told, r.delivered, r.doubted, r.trial = count, unseen, owed-r.wanted, nil
	return max(r.wanted-before, 0)
}

// subtracts says that the count has come down by all that was delivered, which shows a master
// that removes the requests that are met.
func (r *containerRequest) subtracts(ask wire.Message) bool {
	return r.delivered > 0 && ask.Int(askCount, 0) <= int64(r.told-r.delivered)
}

// believe takes the doubted containers to be wanted, and returns their number.
func (r *containerRequest) believe() int {
	doubted := r.doubted
	r.wanted, r.doubted, r.trial = r.wanted+doubted, 0, nil
	return doubted
}

// released says that the master has handed back a container that was on trial.
func (r *containerRequest) released() {
	if r.trial != nil && !r.trial.grantedAt.IsZero() {
		r.trial, r.doubted = nil, 0
	}
}

// unpaced returns all that the master may want. Its containers are admitted as they are granted.
func (r *containerRequest) unpaced() int {
	r.believe()
	r.withdrawBeyond(r.wanted)
	r.demand.Set(0)
	return r.wanted
}

func (r *containerRequest) withdrawBeyond(keep int) {
	keep = min(keep, len(r.asked))
	r.withdrawn, r.asked = append(r.withdrawn, r.asked[keep:]...), slices.Delete(r.asked, keep, len(r.asked))
}

// want tells the core what the server has yet to be asked for.
func (r *containerRequest) want() {
	r.resolveDoubt()
	if r.demand.Shut() {
		r.withdrawBeyond(0)
	}
	r.withdrawBeyond(r.wanted)
	r.demand.Set(min(r.wanted, maxAsked) - len(r.asked))
}

// pace follows want. It brings asked as near to wanted as admission allows, and returns how near that is.
func (r *containerRequest) pace() int {
	for i := len(r.asked) - 1; i >= 0 && !r.asked[i].queued; i-- {
		if a := &r.asked[i]; time.Since(a.admittedAt) >= capacityWait {
			a.start.Report(admission.Event{Phase: admission.Queued})
			a.queued = true
		}
	}

	// The server overwrites a row before it hands over what it has allocated from it, so a
	// larger count while containers are on their way would fetch them twice.
	if len(r.asked) == 0 || r.settled {
		starts, _ := r.demand.Take()
		for _, start := range starts {
			r.asked = append(r.asked, r.admitted(start))
		}
	}
	return len(r.asked)
}

func (r *containerRequest) admitted(start *admission.Start) admitted {
	return admitted{start: start, wantedAt: r.wantedAt, admittedAt: time.Now()}
}

func (r *containerRequest) resolveDoubt() {
	switch {
	case r.trial == nil && r.doubted > 0 && r.wanted == 0:
		r.trial, r.wanted = &trial{}, 1
		r.doubted--
	case r.trial != nil && !r.trial.grantedAt.IsZero():
		if r.trial.beats++; r.trial.beats >= keepBeats && time.Since(r.trial.grantedAt) >= keepTime {
			r.trial, r.wanted, r.doubted = nil, r.doubted, 0
		}
	}
}

// grant accounts for one container. One that the master did not want has no start, and one that it may
// have wanted is on trial.
func (r *containerRequest) grant() (story admitted, onTrial bool) {
	r.delivered++
	r.lastGrants++
	switch {
	case len(r.withdrawn) > 0:
		story, r.withdrawn = r.withdrawn[0], r.withdrawn[1:]
	case len(r.asked) > 0:
		story, r.asked = r.asked[0], r.asked[1:]
	case r.wanted+r.doubted > 0: // more than was admitted
		story = r.admitted(r.demand.Adopt())
	}
	if r.wanted+r.doubted == 0 {
		end(story.start)
		return admitted{}, false
	}
	if r.wanted == 0 {
		r.doubted--
		return story, true
	}
	r.wanted--
	if r.trial != nil {
		r.trial.grantedAt = time.Now()
	}
	return story, r.trial != nil
}

// lacks says that the server must be told, if its row is to hold n.
func (r *containerRequest) lacks(n int) bool {
	if r.batched {
		return n > max(r.atServer, 0)
	}
	return n != r.atServer
}

// send returns the field of a heartbeat that brings the server's row to n.
func (r *containerRequest) send(n int) wire.Message {
	if r.sending = n; r.batched {
		n -= max(r.atServer, 0)
	}
	if r.kind.placed() {
		return wire.Message{}.Append(requestScheduling, withAllocations(r.ask, n))
	}
	return wire.Message{}.Append(requestAsk, r.ask.WithInt(askCount, int64(n)))
}

func (r *containerRequest) answered() {
	r.settled = r.sending == unknown && r.lastGrants == 0
	switch {
	case r.batched:
		r.atServer = max(max(r.atServer, r.sending)-r.lastGrants-r.rejected, 0)
		r.sending, r.accepted = unknown, r.accepted || r.sending != unknown
	case r.sending != unknown:
		r.atServer, r.sending, r.accepted = r.sending, unknown, true
		if r.atServer > 0 && r.lastGrants > 0 {
			r.atServer = unknown // they may have come off the old count or the new
		}
	case r.atServer != unknown:
		r.atServer = max(r.atServer-r.lastGrants, 0)
	}
	r.endWithdrawn()
}

func (r *containerRequest) atRest() bool {
	return r.ask == nil ||
		r.wanted+r.doubted+len(r.asked)+r.lastGrants == 0 && r.atServer == 0 && r.trial == nil
}

// masterID is the request id by which the master knows a row. One that an earlier proxy
// gave another id is most likely to have had AMRMClient's default.
func (r *containerRequest) masterID() int64 {
	if r == nil {
		return 0
	}
	return r.kind.requestID
}

func (r *containerRequest) endWithdrawn() {
	for _, a := range r.withdrawn {
		end(a.start)
	}
	r.withdrawn = nil
}

func end(start *admission.Start) {
	if start != nil {
		start.Report(admission.Event{Phase: admission.Gone})
	}
}
