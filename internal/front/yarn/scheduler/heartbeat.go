package scheduler

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// maxKeptReply holds about a hundred containers.
const maxKeptReply = 64 << 10

var expectedID = regexp.MustCompile(`expect responseId to be (\d+)`)

// A heartbeat is one allocate call, however often the master sends it.
type heartbeat struct {
	id       int64         // as the master numbers it
	received wire.FieldSet // from the master
	progress wire.Message
	passed   wire.Message // the part of sent that is the master's own
	sent     wire.Message
	// testsHandler says that sent has handlerTest in place of what the master asks for.
	testsHandler bool
	answered     bool
	// The reply to the master is kept for a retry, or if it is large only the edits that made it of the server's.
	reply    wire.Message
	edits    wire.Edits
	replySum uint32
}

// keep drops all that a retry does not need, since the master may now be silent for a long time.
func (h *heartbeat) keep(response, reply wire.Message, edits wire.Edits) {
	h.answered, h.passed, h.sent = true, nil, h.progress.WithInt(requestID, h.sent.Int(requestID, 0))
	if len(response) <= maxKeptReply {
		h.reply = reply
	} else {
		h.edits, h.replySum = edits, crc32.ChecksumIEEE(response)
	}
}

// repeat answers a retry. The server too keeps its last reply, and gives it again for the same id.
func (h *heartbeat) repeat(server hrpc.Invoke) (hrpc.Reply, error) {
	if h.edits == nil {
		return hrpc.Reply{Body: h.reply}, nil
	}
	reply, err := server(hrpc.Call{Protocol: protocolName, Method: methodAllocate, Body: h.sent})
	if crc32.ChecksumIEEE(reply.Body) == h.replySum {
		reply.Body = h.edits.Apply(reply.Body)
	}
	return reply, err
}

func (a *attempt) allocate(request wire.Message, server hrpc.Invoke) (hrpc.Reply, error) {
	id := request.Int(requestID, 0)
	if id != 0 && a.registered {
		a.confirm()
	}
	if a.untouched && !a.observing {
		a.untouched, a.registered = false, false // enforcing begins with the master's whole demand
		a.requests.reclaim()
	}
	switch {
	case a.untouched:
		return a.overhear(id, request, server)
	case a.dismissal != "":
	case !a.registered:
		// An earlier proxy may have held demand, which the master will not repeat unless it
		// thinks that the server has restarted. It will not repeat cancellations even then.
		a.absorb(request, nil)
		if a.provoked = true; id != 0 || !a.unconfirmed {
			a.resumeAt(id)
		}
		a.log.Info("asking the master to register again and resend its demand")
		return hrpc.Reply{Exception: exceptionNotRegistered, Message: "rmproxy has restarted"}, nil
	case a.last != nil && a.last.id == id:
		// The server ignores the body of a retry, so what is new in it waits for the next.
		a.absorb(request, a.last)
		if a.last.answered {
			a.workers.retold()
			return a.last.repeat(server)
		}
	default:
		if a.absorb(request, nil); a.heartbeatLost {
			a.heartbeatLost = false
			a.requests.cancelUnrepeated()
		}
		a.reportUnreplaced()
		if err := a.failIfDue(server); err != nil {
			return hrpc.Reply{}, err
		}
		progress := request.Select(func(f wire.Field) bool { return f.Number == requestProgress })
		a.last = &heartbeat{id: id, received: wire.FieldSet{}.With(request), progress: progress}
		a.compose(a.last)
	}
	if a.dismissal != "" {
		a.release()
		return hrpc.Reply{Exception: exceptionAttemptNotFound, Message: a.dismissal}, nil
	}
	return a.send(a.last, server)
}

// overhear follows a heartbeat and changes nothing. Containers are admitted as they are granted.
func (a *attempt) overhear(id int64, request wire.Message, server hrpc.Invoke) (hrpc.Reply, error) {
	if a.last == nil || a.last.id != id {
		a.absorb(request, nil)
		a.requests.overheard(request)
		a.reportUnreplaced()
		a.carry, a.last = nil, &heartbeat{id: id}
	}
	reply, err := server(hrpc.Call{Protocol: protocolName, Method: methodAllocate, Body: request})
	switch response, bad := wire.Parse(reply.Body); {
	case err != nil:
	case reply.Exception != "" || bad != nil:
		a.requests.failed(isInvalid(reply))
		a.last = nil
	case !a.last.answered:
		a.last.answered = true
		a.digest(response)
	}
	return reply, err
}

// absorb takes in what the master says. For a retry, that is what differs from the first try.
func (a *attempt) absorb(request wire.Message, retried *heartbeat) {
	if retried != nil {
		request = request.Filter(retried.received.Lacks)
		retried.received = retried.received.With(request)
	}
	a.workers.notice(request)
	// Releases come first: an ask in the same heartbeat may be for their replacements.
	for f := range request.Repeated(requestRelease) {
		a.workers.release(readContainerID(f.Message()))
	}
	var passed wire.Message
	for f := range request.Fields {
		switch f.Number {
		case requestID:
		case requestBlacklist:
			a.blacklist.absorb(f.Message())
		case requestScheduling:
			a.requests.unread = append(a.requests.unread, f.Raw...)
		case requestAsk:
			ask, more := a.requests.absorb(f.Message(), retried != nil && retried.answered)
			a.workers.askedFor(more, readSize(f.Message().Message(askSize)))
			if len(ask) > 0 {
				passed = passed.Append(requestAsk, ask)
			}
		default:
			passed = append(passed, f.Raw...)
		}
	}
	if len(a.carry) > 0 {
		passed = append(a.carry.Without(passed), passed...)
	}
	a.carry = passed
	a.absorbPlacements()
}

// compose builds the request that the server gets.
func (a *attempt) compose(h *heartbeat) {
	switch h.testsHandler = false; {
	case a.resuming: // The server may have answered this id already, so send nothing that matters.
		h.sent = h.progress.WithInt(requestID, a.resumeID)
		return
	case len(a.requests.unread) > 0:
		h.sent, h.testsHandler = append(h.progress.WithInt(requestID, h.id), handlerTest()...), true
	default:
		h.sent = slices.Concat(a.carry, wire.Message{}.WithInt(requestID, h.id), a.requests.asks(!a.observing))
		h.passed, a.carry = slices.Clip(h.sent[:len(a.carry)]), nil
	}
	if saved := a.saved.Load(); saved != nil && len(saved.Rows) < len(a.requests.memorable) {
		a.save()
		a.writeNote() // or the next proxy might give a new row another request id, and leave this one behind
	}
	a.blacklist.follow(a.workload.Avoid())
	if changes := a.blacklist.changes(); changes != nil {
		h.sent = h.sent.Append(requestBlacklist, changes)
		a.writeNote() // before the server has them: it never says what is on its list
	}
}

func (a *attempt) send(h *heartbeat, server hrpc.Invoke) (hrpc.Reply, error) {
	call := func() (hrpc.Reply, error) {
		return server(hrpc.Call{Protocol: protocolName, Method: methodAllocate, Body: h.sent})
	}
	reply, err := call()
	if match := expectedID.FindStringSubmatch(reply.Message); a.resuming && match != nil {
		// The proxy before this one took its leave, or left no note.
		id, _ := strconv.ParseInt(match[1], 10, 32)
		h.sent = h.sent.WithInt(requestID, id)
		a.resumeAt(id)
		reply, err = call()
	}
	if h.testsHandler && err == nil {
		switch {
		case strings.Contains(reply.Message, refusedUpdate):
			a.requests.handler = replacing
			a.absorbPlacements()
			a.compose(h)
			reply, err = call()
		case reply.Exception == "":
			a.requests.handler = batching
			a.absorbPlacements()
		default:
			a.requests.unread = nil // the master gets the error, as it would have for them
		}
	}
	if err != nil {
		return reply, err
	}
	response, err := wire.Parse(reply.Body)
	if reply.Exception != "" || err != nil {
		invalid := isInvalid(reply)
		if !invalid {
			a.carry = append(h.passed.Without(a.carry), a.carry...)
		}
		a.requests.failed(invalid)
		a.last = nil
		return reply, nil
	}
	a.resuming = false
	edits := a.digest(response)
	edited := edits.Apply(response)
	h.keep(response, edited, edits)
	return hrpc.Reply{Body: edited}, nil
}

func isInvalid(reply hrpc.Reply) bool {
	return strings.HasPrefix(reply.Exception, exceptionInvalidPrefix) || strings.Contains(reply.Message, refusedPlacement)
}

// digest learns from the server's answer, and returns what the master must see otherwise.
func (a *attempt) digest(response wire.Message) wire.Edits {
	a.requests.answering()
	a.keepNodeTokens(response, replyNodeTokens)
	edits := response.Edit(func(f wire.Field) wire.Message {
		switch f.Number {
		case replyGranted:
			return a.granted(f)
		case replyRejected:
			return a.requests.rejected(f)
		}
		return f.Raw
	})
	a.requests.answered()

	for f := range response.Repeated(replyCompleted) {
		status := f.Message()
		id := readContainerID(status.Message(statusContainer))
		delete(a.inherited, id)
		a.workers.complete(id, status, a.workload.Policy().Breaker.StableAfter)
	}
	a.workers.awaitNotes()
	a.workers.review()
	a.blacklist.answered()
	settings := a.options.Settings
	a.workload.ReviewNodes(blame.Cluster{
		Nodes: int(response.Int(replyClusterNodes, 0)), Shunned: len(a.blacklist.masters),
		Failures: settings.NodeFailures, BanFor: settings.BlacklistFor, MaxShare: settings.MaxBlacklisted,
	})

	if token := response.Message(replyToken); len(token) > 0 && a.unwrapping {
		a.options.Keys.Add(token.Bytes(tokenIdentifier), token.Bytes(tokenPassword))
		a.tokenRolled = true
	}
	maps.Copy(edits, a.dropKnownContainers(response, replyRecovered))
	return edits
}

// granted follows a new container, and returns it under the request id that the master knows.
func (a *attempt) granted(f wire.Field) wire.Message {
	container := f.Message()
	request, story, onTrial := a.requests.grant(container)
	if story.start != nil {
		id, node := readContainerID(container.Message(containerIdentity)), readNodeID(container.Message(containerNode))
		a.traceGrant(story, id, node)
		a.blacklist.seen[node] = true
		w := &worker{identity: container.Text(containerIdentity), node: node, request: request, start: story.start, onTrial: onTrial}
		a.workers.add(id, w)
		w.start.NoteWorker(admission.Worker{Front: Name, Scope: a.id.String(), ID: fmt.Sprintf(workerID, id.attempt, id.number)})
		a.workers.noted = append(a.workers.noted, w.start)
		a.watch(id, w)
	}
	if !isProxyID(container.Int(containerRequestID, noRequestID)) {
		return f.Raw
	}
	return wire.Message{}.Append(replyGranted, container.WithInt(containerRequestID, request.masterID()))
}

// traceGrant begins a container's trace, dated back to when the master asked for it.
func (a *attempt) traceGrant(story admitted, id containerID, node nodeID) {
	tracer := a.options.Core.Tracer()
	workload, container := admission.WorkloadKey.String(a.id.workload()), semconv.ContainerID(id.name(a.id.application))
	ctx, root := tracer.Start(context.Background(), "container", trace.WithTimestamp(story.wantedAt),
		trace.WithAttributes(workload, container))
	defer root.End()
	_, wait := tracer.Start(ctx, "admit", trace.WithTimestamp(story.wantedAt),
		trace.WithAttributes(workload, admission.DecisionKey.String(string(story.start.Decision()))))
	wait.End(trace.WithTimestamp(story.admittedAt))
	// From the heartbeat that asked to the one that brought the container.
	_, call := tracer.Start(ctx, methodAllocate, trace.WithTimestamp(story.admittedAt), trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(semconv.RPCSystemNameKey.String("hadoop"), semconv.RPCMethod(protocolName+"/"+methodAllocate)))
	call.End()
	story.start.TraceUnder(root.SpanContext(), container, semconv.HostName(node.host))
}
