package scheduler

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// A handler is how the server takes scheduling requests, which are asks with placement constraints.
// It is yarn.resourcemanager.placement-constraints.handler, which the protocol does not tell.
type handler string

const (
	unknownHandler handler = ""
	replacing      handler = "scheduler"           // a count replaces the last, as that of an ask does
	batching       handler = "placement-processor" // a count is a batch more, which is soon granted or rejected
)

const (
	// refusedUpdate is how a replacing handler answers handlerTest.
	refusedUpdate = "Invalid updated SchedulingRequest"
	// refusedPlacement is in the message of all that it finds invalid. The spelling is Hadoop's.
	refusedPlacement = "SchedulerInvalidResoureRequestException"
)

// handlerTest is two requests for no containers, with one id and different tags. To a batching
// handler they are nothing. A replacing one refuses the second as a change to the first.
func handlerTest() (requests wire.Message) {
	size := wire.Message{}.WithInt(sizeMemory, 1).WithInt(sizeCores, 1)
	request := wire.Message{}.WithInt(schedulingRequestID, proxyIDMark).
		WithBytes(schedulingPriority, wire.Message{}.WithInt(1, 0)).
		WithBytes(schedulingExecutionType, wire.Message{}.WithInt(1, guaranteed)).
		WithBytes(schedulingSizing, wire.Message{}.WithInt(sizingCount, 0).WithBytes(sizingSize, size))
	for _, tag := range []string{"rmproxy-1", "rmproxy-2"} {
		requests = requests.Append(requestScheduling, request.WithBytes(schedulingTags, []byte(tag)))
	}
	return requests
}

func readPlacementKind(request wire.Message) kind {
	terms := sha256.Sum256(request.Filter(func(f wire.Field) bool { return f.Number == schedulingTags || f.Number == schedulingConstraint }))
	return kind{
		slot{request.Message(schedulingPriority).Int(1, 0), request.Int(schedulingRequestID, 0), request.Message(schedulingExecutionType).Int(1, guaranteed)},
		readSize(request.Message(schedulingSizing).Message(sizingSize)), string(terms[:]),
	}
}

// readAllocations takes a negative count for 0. AMRMClient miscounts so after a failover, and the
// server would subtract that from the queue's pending resources.
func readAllocations(request wire.Message) int {
	return max(int(int32(request.Message(schedulingSizing).Int(sizingCount, 0))), 0)
}

func withAllocations(request wire.Message, n int) wire.Message {
	return request.WithBytes(schedulingSizing, request.Message(schedulingSizing).WithInt(sizingCount, int64(n)))
}

// absorbPlacement is absorb for a scheduling request.
func (t *requestTable) absorbPlacement(request wire.Message) (pass wire.Message, more int) {
	r, count := t.requestOf(readPlacementKind(request)), readAllocations(request)
	if r == nil {
		return withAllocations(request, count), 0
	}
	if r.slot != r.kind.slot {
		request = request.WithInt(schedulingRequestID, r.slot.requestID)
	}
	r.ask, r.lastAsked, r.batched = withAllocations(request, 0), time.Now(), t.handler == batching
	t.active[r], t.memorable[r] = true, true
	return nil, r.tellPlacement(count)
}

// tellPlacement takes the master's count, and returns by how much its demand has grown.
func (r *containerRequest) tellPlacement(count int) int {
	before, replaced := r.wanted, min(count, r.lost)
	switch {
	case count == 0 && !r.batched: // an empty batch takes nothing back
		r.wanted = 0
	case r.repeating:
		r.wanted = max(before, count)
	case r.batched:
		r.wanted += count
	case replaced > 0 && before > len(r.asked):
		// Some masters give their total, and some only ask for each lost worker. Without the
		// proxy the earlier asks would have been met by now, so this one must not replace them.
		r.wanted = max(before+replaced, count)
	default:
		r.wanted = count
	}
	if before == 0 {
		r.wantedAt = time.Now()
	}
	r.told, r.lost = count, r.lost-replaced
	return max(r.wanted-before, 0)
}

// rejected gives up what the server has, and returns the rejection under the request id that the master knows.
func (t *requestTable) rejected(f wire.Field) wire.Message {
	request := f.Message().Message(rejectionRequest)
	r, n := t.bySlot[readPlacementKind(request).slot], readAllocations(request)
	if r == nil || !r.kind.placed() {
		return f.Raw
	}
	r.wanted, r.rejected, t.active[r] = max(r.wanted-n, 0), r.rejected+n, true
	r.withdrawBeyond(max(len(r.asked)-n, 0))
	if r.slot == r.kind.slot {
		return f.Raw
	}
	return wire.Message{}.Append(f.Number, f.Message().WithBytes(rejectionRequest, request.WithInt(schedulingRequestID, r.masterID())))
}

// absorbPlacements takes in the scheduling requests that have come, once it is known what their counts mean.
func (a *attempt) absorbPlacements() {
	if a.requests.handler == unknownHandler && !a.untouched {
		return
	}
	for f := range a.requests.unread.Fields {
		pass, more := a.requests.absorbPlacement(f.Message())
		a.workers.askedFor(more, readPlacementKind(f.Message()).size)
		if len(pass) > 0 {
			a.carry = slices.Clip(a.carry).Append(requestScheduling, pass)
		}
	}
	a.requests.unread = nil
}
