package scheduler

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// wrongID is neither the next response id nor the last, so the server answers it with the right one.
const wrongID = -2

// An attempt is one run of an application's master, over any number of connections.
type attempt struct {
	id      attemptID
	options Options
	log     *slog.Logger
	notes   *notebook
	saved   atomic.Pointer[attemptSnapshot]
	failure atomic.Pointer[string] // the cause that Front.Fail was given
	expiry  *time.Timer            // guarded by the front's lock

	// mu is held for the whole of a call, and guards the rest.
	mu          sync.Mutex
	workload    *admission.Workload
	unwrapping  bool // the proxy has this master's token, and so needs the next
	tokenRolled bool // and the token file no longer has the one in use
	registered  bool // with this proxy; until then its demand is unknown
	closed      bool
	// In observe mode an attempt is untouched if it was so from its first call. One that
	// the proxy has taken a hand in goes on being rewritten, with nothing held.
	observing, untouched bool
	dismissal            string // why the master is told to end

	// The ResourceManager's session may be older than the proxy. It then expects resumeID
	// of the master, which has registered again and counts from 0.
	provoked, resuming bool
	resumeID           int64
	unconfirmed        bool         // the master may lack the reply to resumeID, and no longer names that id
	registrationLost   bool         // the server may have taken the last, though it gave no answer
	heartbeatLost      bool         // to an earlier proxy's farewell
	registration       wire.Message // the server's answer, without what it says only once
	recalled           bool
	notedAt            time.Time

	last      *heartbeat
	carry     wire.Message // fields of the master's that have yet to be sent
	requests  requestTable
	workers   workers
	nodes     nodeManagers
	blacklist blacklist
	inherited map[containerID]bool // containers of earlier attempts that the master has heard of
}

func newAttempt(id attemptID, workload *admission.Workload, options Options, notes *notebook) *attempt {
	a := &attempt{
		id: id, notes: notes, resumeID: wrongID, workload: workload, options: options, log: options.Log.With("workload", id.workload()),
		requests: newRequestTable(workload), workers: workers{live: map[containerID]*worker{}},
		blacklist: newBlacklist(), inherited: map[containerID]bool{},
		nodes: nodeManagers{tokens: map[nodeID]hrpc.Token{}, inquiries: map[nodeID]*inquiry{}},
	}
	a.requests.subtracts = options.Profile == admission.Spark
	return a
}

func (a *attempt) register(call hrpc.Call, server hrpc.Invoke) (hrpc.Reply, error) {
	reply, err := server(call)
	switch {
	case err != nil:
		a.registrationLost = true
		return reply, err
	case reply.Exception == "":
		a.untouched = a.observing && (a.untouched || !a.registered && !a.provoked)
		response, err := wire.Parse(reply.Body)
		a.keepNodeTokens(response, registeredNodeTokens)
		a.registration = response.Select(func(f wire.Field) bool { return f.Number != registeredContainers && f.Number != registeredNodeTokens })
		if a.notedAt = (time.Time{}); err == nil && !a.untouched {
			reply.Body = a.dropKnownContainers(response, registeredContainers).Apply(response)
		}
		a.resuming, a.unconfirmed = false, false
	case reply.Exception == exceptionInvalidCall && strings.Contains(reply.Message, "already registered") && (!a.registered || a.resuming || a.registrationLost):
		a.resuming, a.untouched, a.heartbeatLost = true, false, !a.provoked
		a.resumeAt(a.resumeID)
		a.requests.reclaim()
		if reply = (hrpc.Reply{Body: a.registration}); len(reply.Body) == 0 {
			reply.Body = standInRegistration()
		}
	default:
		return reply, nil
	}
	// The master will now send all that it wants, and the server may know none of it.
	a.registered, a.registrationLost, a.last = true, false, nil
	a.requests.startOver()
	a.blacklist.startOver()
	return reply, nil
}

// resumeAt tells the next proxy too. With any other id it would lose a reply, or repeat one.
func (a *attempt) resumeAt(id int64) {
	a.resumeID, a.unconfirmed = id, true
	a.save()
	a.writeNote()
}

// confirm says that the master has had a reply since it registered.
func (a *attempt) confirm() {
	if a.resumeID = wrongID; a.unconfirmed {
		a.unconfirmed = false
		a.writeNote()
	}
}

// standInRegistration is for a proxy that has no note of the server's answer. AMRMClient needs
// nothing of it, but MapReduce fails without these.
func standInRegistration() wire.Message {
	maxSize := wire.Message{}.WithInt(sizeMemory, math.MaxInt32).WithInt(sizeCores, math.MaxInt32)
	return wire.Message{}.WithBytes(registeredMaxSize, maxSize).
		WithBytes(registeredClientKey, []byte(rand.Text())).
		WithBytes(registeredQueue, []byte("unknown"))
}

// canPart says that the master's next call is a heartbeat or its last, and that the next proxy
// will be able to read it. The server itself would refuse a second registration.
func (a *attempt) canPart() bool {
	return (a.registered || a.untouched) && !a.resuming && !a.closed && !a.tokenRolled && a.dismissal == ""
}

// dropKnownContainers leaves only those that are news to the master. AMRMClient takes
// each one off its outstanding scheduling requests, even if it has done so before.
func (a *attempt) dropKnownContainers(response wire.Message, list wire.Number) wire.Edits {
	return response.Edit(func(f wire.Field) wire.Message {
		if f.Number != list {
			return f.Raw
		}
		id := readContainerID(f.Message().Message(containerIdentity))
		if id.attempt == a.id.number || a.inherited[id] {
			return nil
		}
		a.inherited[id] = true
		return f.Raw
	})
}

func (a *attempt) finish(call hrpc.Call, server hrpc.Invoke) (hrpc.Reply, error) {
	reply, err := server(call)
	if err == nil && isUnregistered(reply) {
		a.close()
	}
	return reply, err
}

func isUnregistered(reply hrpc.Reply) bool {
	response, _ := wire.Parse(reply.Body)
	return reply.Exception == "" && response.Int(finishedUnregistered, 0) != 0
}

// causeToFail is empty while the application may go on.
func (a *attempt) causeToFail() string {
	if cause := a.failure.Load(); cause != nil {
		return *cause
	}
	if a.options.Settings.FailOnBudget {
		if status := a.workload.Status(); status.State == breaker.Exhausted {
			return fmt.Sprintf("rmproxy: breaker.budget = %d failed starts is spent; last failure: %s", status.Budget, status.LastFailure)
		}
	}
	return ""
}

// failIfDue fails the application if that is wanted. Dismissing the master alone would
// only end this attempt. The server says that it has finished once it has stored the
// result, so this is repeated on each heartbeat until then.
func (a *attempt) failIfDue(server hrpc.Invoke) error {
	cause := a.causeToFail()
	if cause == "" || a.observing {
		return nil
	}
	request := wire.Message{}.WithBytes(finishDiagnostics, []byte(cause)).WithInt(finishStatus, finalStatusFailed)
	reply, err := server(hrpc.Call{Protocol: protocolName, Method: methodFinish, Body: request})
	if err == nil && isUnregistered(reply) {
		a.log.Error("application failed", "cause", cause)
		a.dismissal = cause
	}
	return err
}

// reportUnreplaced cannot ask in the master's place: it would hand the container back.
func (a *attempt) reportUnreplaced() {
	if a.requests.outstanding() {
		return
	}
	count, cause := a.workers.takeUnreplaced()
	if count == 0 {
		return
	}
	restart := a.options.Settings.RestartUnreplaced && !a.observing && a.id.number < int64(a.options.Settings.MaxAttempts)
	a.log.Warn("worker not replaced", "count", count, "cause", cause, "restart", restart)
	if restart {
		a.dismissal = "rmproxy: ending this attempt, which has not replaced a dead worker: " + cause
	}
}

func (a *attempt) close() {
	a.closed = true
	a.release()
}

// release ends all that the attempt has in the core.
func (a *attempt) release() {
	a.requests.close()
	a.workers.close()
	a.workload.ReviewNodes(blame.Cluster{}) // no more evidence will come
}
