package scheduler

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	// maxKinds bounds an attempt's kinds of container. Asks of further kinds pass unpaced.
	maxKinds = 10_000
	// forgetKindAfter is for masters that give each container an id of its own.
	forgetKindAfter = time.Hour
	// proxyIDMark heads the request ids that the proxy makes up.
	proxyIDMark = 0x726d70 << 40
)

func isProxyID(id int64) bool { return id>>40<<40 == proxyIDMark }

// A slot is the server's key for a row. The master's has the size in it as well, so two
// sizes would overwrite each other unless one of them is given another request id.
type slot struct{ priority, requestID, executionType int64 }

type kind struct {
	slot
	size string
	// terms are a digest of a scheduling request's tags and constraint, and empty for an ask.
	terms string
}

func (k kind) placed() bool { return k.terms != "" }

func (k kind) template() string { return fmt.Sprintf("%d %s", k.priority, k.size) }

func readKind(ask wire.Message) kind {
	return kind{
		slot{ask.Message(askPriority).Int(1, 0), ask.Int(askRequestID, noRequestID), ask.Message(askExecutionType).Int(1, guaranteed)},
		readSize(ask.Message(askSize)), "",
	}
}

func compareRequests(a, b *containerRequest) int {
	return cmp.Or(cmp.Compare(a.slot.priority, b.slot.priority), cmp.Compare(a.slot.requestID, b.slot.requestID),
		cmp.Compare(a.slot.executionType, b.slot.executionType))
}

// A requestTable is what a master wants, and how much of that the server has been told.
type requestTable struct {
	workload  *admission.Workload
	byKind    map[kind]*containerRequest
	bySlot    map[slot]*containerRequest
	active    map[*containerRequest]bool // rows that need looking at on a heartbeat
	memorable map[*containerRequest]bool // rows on which the master or the server still counts
	// usurpers have overwritten another size's row, while the master's asks passed as they were.
	usurpers map[slot]*containerRequest
	// subtracts says that the master removes the requests that are met, so that no count of its is in doubt.
	subtracts bool

	handler    handler
	unread     wire.Message // scheduling requests that wait until the handler is known
	asksWaited bool         // the last heartbeat left asks out, for the sake of scheduling requests
}

func newRequestTable(workload *admission.Workload) requestTable {
	return requestTable{
		workload: workload, byKind: map[kind]*containerRequest{}, bySlot: map[slot]*containerRequest{},
		active: map[*containerRequest]bool{}, memorable: map[*containerRequest]bool{}, usurpers: map[slot]*containerRequest{},
	}
}

func (t *requestTable) moveTo(workload *admission.Workload) {
	t.workload = workload
	for _, r := range t.byKind {
		r.demand = workload.Demand(r.kind.template())
	}
}

// absorb takes an ask of the master's. It returns the ask to pass on, if any, and by how
// much demand has grown. stale says that the master has not had the last reply.
func (t *requestTable) absorb(ask wire.Message, stale bool) (pass wire.Message, more int) {
	r := t.requestOf(readKind(ask))
	if r == nil {
		return ask, 0
	}
	if r.slot != r.kind.slot {
		ask = ask.WithInt(askRequestID, r.slot.requestID)
	}
	r.lastAsked = time.Now()
	if ask.Text(askPlace) != anyNode {
		return ask, 0 // a host or a rack only says where; "*" says how many
	}
	t.subtracts = t.subtracts || r.subtracts(ask)
	if more = r.tell(ask, stale); t.subtracts {
		more += r.believe()
	}
	t.active[r], t.memorable[r] = true, true
	return nil, more
}

// overheard says that the server has been sent the master's own asks.
func (t *requestTable) overheard(request wire.Message) {
	for f := range request.Repeated(requestAsk) {
		ask := f.Message()
		switch r := t.byKind[readKind(ask)]; {
		case r == nil || ask.Text(askPlace) != anyNode || r.told == 0:
		case r.slot == r.kind.slot:
			delete(t.usurpers, r.slot)
		default:
			t.usurpers[r.kind.slot] = r
		}
	}
	t.asks(false)
}

// reclaim has each overwritten row sent again, as its own.
func (t *requestTable) reclaim() {
	for s := range t.usurpers {
		if r := t.bySlot[s]; r != nil && r.ask != nil {
			r.atServer, t.active[r] = unknown, true
		}
	}
	clear(t.usurpers)
}

func (t *requestTable) requestOf(k kind) *containerRequest {
	if r := t.byKind[k]; r != nil {
		return r
	}
	if len(t.byKind) >= maxKinds {
		return nil
	}
	r := &containerRequest{kind: k, slot: k.slot, demand: t.workload.Demand(k.template()), atServer: unknown, sending: unknown}
	if t.bySlot[r.slot] != nil {
		// Made from the size, so that a restarted proxy is likely to choose the same.
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(k.size + k.terms))
		for r.slot.requestID = proxyIDMark | int64(hash.Sum32()); t.bySlot[r.slot] != nil; {
			r.slot.requestID++
		}
	}
	t.byKind[k], t.bySlot[r.slot] = r, r
	return r
}

func (t *requestTable) drop(r *containerRequest) {
	r.demand.Set(0)
	r.withdrawBeyond(0)
	r.endWithdrawn()
	delete(t.byKind, r.kind)
	delete(t.bySlot, r.slot)
	if t.usurpers[r.kind.slot] == r {
		delete(t.usurpers, r.kind.slot)
	}
	delete(t.active, r)
	delete(t.memorable, r)
}

// asks decides what each row should hold, and returns the rows that the server lacks.
func (t *requestTable) asks(paced bool) (asks wire.Message) {
	count := (*containerRequest).unpaced
	if paced {
		count = (*containerRequest).pace
		// This comes before any row takes its starts, so that a heartbeat waits for a fleet's store only once.
		for r := range t.active {
			r.want()
		}
	}
	// Rows with nothing at the server go first, so that one which the cluster cannot meet
	// does not take every probe.
	rows := slices.SortedFunc(maps.Keys(t.active), func(a, b *containerRequest) int {
		return cmp.Or(cmp.Compare(min(len(a.asked), 1), min(len(b.asked), 1)), compareRequests(a, b))
	})
	counts := make(map[*containerRequest]int, len(rows))
	rows = slices.DeleteFunc(rows, func(r *containerRequest) bool {
		counts[r] = count(r)
		return !r.lacks(counts[r])
	})
	// CapacityScheduler drops the scheduling requests of a heartbeat that has a "*" row, so they take turns.
	placed := func(r *containerRequest) bool { return r.kind.placed() }
	mixed := slices.ContainsFunc(rows, placed) && slices.ContainsFunc(rows, func(r *containerRequest) bool { return !placed(r) })
	mixed = mixed && t.handler == replacing
	t.asksWaited = mixed && !t.asksWaited
	for _, r := range rows {
		if !mixed || placed(r) == t.asksWaited {
			asks = append(asks, r.send(counts[r])...)
		}
	}
	return asks
}

// answering begins the reading of a reply.
func (t *requestTable) answering() {
	for r := range t.active {
		r.lastGrants, r.rejected = 0, 0
	}
}

// grant matches a container to its row and start. With a nil start it is not followed.
func (t *requestTable) grant(container wire.Message) (r *containerRequest, story admitted, onTrial bool) {
	s := slot{
		container.Message(containerPriority).Int(1, 0),
		container.Int(containerRequestID, noRequestID), container.Int(containerExecutionType, guaranteed),
	}
	if r = cmp.Or(t.usurpers[s], t.bySlot[s]); r == nil && s.requestID <= 0 {
		// Servers before Hadoop 2.9 echo no id, and later ones differ on what stands for none.
		for candidate := range t.active {
			if candidate.slot.priority == s.priority && len(candidate.asked)+len(candidate.withdrawn) > 0 {
				r = candidate
			}
		}
	}
	if r == nil {
		return nil, admitted{}, false
	}
	t.active[r] = true
	story, onTrial = r.grant()
	return r, story, onTrial
}

// answered ends the reading of a reply: the server has the rows that were sent.
func (t *requestTable) answered() {
	for r := range t.active {
		if r.answered(); r.kind.placed() && len(t.unread) == 0 {
			r.repeating = false
		}
		if r.atRest() {
			r.demand.Set(0)
			if delete(t.active, r); r.kind.placed() || r.told == 0 {
				delete(t.memorable, r)
			}
		}
	}
	if len(t.byKind) > maxKinds/2 {
		t.forgetOldKinds()
	}
}

// forgetOldKinds looks at a random few, so that a heartbeat's cost stays flat.
func (t *requestTable) forgetOldKinds() {
	tries := 100
	for _, r := range t.byKind {
		if !t.active[r] && (r.kind.requestID > 0 || time.Since(r.lastAsked) > forgetKindAfter) {
			t.drop(r)
		}
		if tries--; tries == 0 {
			return
		}
	}
}

// failed says that the server threw. If it found the request invalid, new rows are left
// to the master, which has had the error: repeating one would fail every heartbeat.
func (t *requestTable) failed(invalid bool) {
	for r := range t.active {
		r.repeating = r.repeating || r.kind.placed() // AMRMClient sends those of a failed call again
		if r.sending == unknown {
			continue
		}
		if r.sending = unknown; !r.batched {
			r.atServer = unknown
		}
		if invalid && !r.accepted {
			t.drop(r)
		}
	}
}

// startOver says that the master has registered, and will repeat all its counts.
func (t *requestTable) startOver() {
	t.unread = nil
	for _, r := range t.byKind {
		r.repeating = !r.kind.placed() || t.active[r]
		if t.active[r] {
			r.atServer, r.sending = unknown, unknown
		}
	}
}

// cancelUnrepeated follows the first heartbeat after a registration, if the one before that was
// lost. A master repeats all that it still wants, but not that it has stopped wanting something.
func (t *requestTable) cancelUnrepeated() {
	for r := range t.memorable {
		if r.repeating && !r.kind.placed() {
			r.tell(r.ask, false)
			t.active[r] = true
		}
	}
}

func (t *requestTable) outstanding() bool {
	for r := range t.active {
		if r.wanted > 0 {
			return true
		}
	}
	return false
}

func (t *requestTable) close() {
	for r := range t.active {
		t.drop(r)
	}
}
