package scheduler

import (
	"context"
	"fmt"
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

var expectedID = regexp.MustCompile(`expect responseId to be (\d+)`)

// A heartbeat is one allocate call, however often the master sends it.
type heartbeat struct {
	id       int64        // as the master numbers it
	received wire.Message // from the master
	passed   wire.Message // the part of sent that is the master's own
	sent     wire.Message
	// testsHandler says that sent has handlerTest in place of what the master asks for.
	testsHandler bool
	reply        []byte // to the master; nil until the server has answered
}

func (a *attempt) allocate(request wire.Message, server hrpc.Invoke) (hrpc.Reply, error) {
	id := request.Int(requestID, 0)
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
		a.provoked, a.resumeID = true, id
		a.log.Info("asking the master to register again and resend its demand")
		return hrpc.Reply{Exception: exceptionNotRegistered, Message: "rmproxy has restarted"}, nil
	case a.last != nil && a.last.id == id:
		// The server ignores the body of a retry, so what is new in it waits for the next.
		a.absorb(request, a.last)
		if a.last.reply != nil {
			a.workers.retold()
			return hrpc.Reply{Body: a.last.reply}, nil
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
		a.last = a.compose(id, request)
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
	case a.last.reply == nil:
		a.last.reply = []byte{}
		a.digest(response)
	}
	return reply, err
}

// absorb takes in what the master says. For a retry, that is what differs from the first try.
func (a *attempt) absorb(request wire.Message, retried *heartbeat) {
	if retried != nil {
		request = request.Without(retried.received)
		retried.received = slices.Concat(retried.received, request)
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
			ask, more := a.requests.absorb(f.Message(), retried != nil && retried.reply != nil)
			a.workers.askedFor(more, readSize(f.Message().Message(askSize)))
			if len(ask) > 0 {
				passed = passed.Append(requestAsk, ask)
			}
		default:
			passed = append(passed, f.Raw...)
		}
	}
	a.carry = append(a.carry.Without(passed), passed...)
	a.absorbPlacements()
}

// compose builds the request that the server gets.
func (a *attempt) compose(id int64, request wire.Message) *heartbeat {
	h := &heartbeat{id: id, received: request}
	progress := request.Filter(func(f wire.Field) bool { return f.Number == requestProgress })
	switch {
	case a.resuming: // The server may have answered this id already, so send nothing that matters.
		h.sent = progress.WithInt(requestID, a.resumeID)
		return h
	case len(a.requests.unread) > 0:
		h.sent, h.testsHandler = append(progress.WithInt(requestID, id), handlerTest()...), true
	default:
		h.passed, a.carry = a.carry, nil
		h.sent = append(h.passed.WithInt(requestID, id), a.requests.asks(!a.observing)...)
	}
	a.blacklist.follow(a.workload.Avoid())
	if changes := a.blacklist.changes(); changes != nil {
		h.sent = h.sent.Append(requestBlacklist, changes)
		a.writeNote() // before the server has them: it never says what is on its list
	}
	return h
}

func (a *attempt) send(h *heartbeat, server hrpc.Invoke) (hrpc.Reply, error) {
	call := func() (hrpc.Reply, error) {
		return server(hrpc.Call{Protocol: protocolName, Method: methodAllocate, Body: h.sent})
	}
	reply, err := call()
	if match := expectedID.FindStringSubmatch(reply.Message); a.resuming && match != nil {
		// The proxy before this one took its leave, or died while it was resuming too.
		id, _ := strconv.ParseInt(match[1], 10, 32)
		h.sent = h.sent.WithInt(requestID, id)
		reply, err = call()
	}
	if h.testsHandler && err == nil {
		switch {
		case strings.Contains(reply.Message, refusedUpdate):
			a.requests.handler = replacing
			a.absorbPlacements()
			*h = *a.compose(h.id, h.received)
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
	h.reply = a.digest(response)
	return hrpc.Reply{Body: h.reply}, nil
}

func isInvalid(reply hrpc.Reply) bool {
	return strings.HasPrefix(reply.Exception, exceptionInvalidPrefix) || strings.Contains(reply.Message, refusedPlacement)
}

// digest learns from the server's answer, and returns it as the master must see it.
func (a *attempt) digest(response wire.Message) wire.Message {
	a.requests.answering()
	a.keepNodeTokens(response, replyNodeTokens)
	rewritten := make(wire.Message, 0, len(response))
	for f := range response.Fields {
		switch f.Number {
		case replyGranted:
			f.Raw = a.granted(f)
		case replyRejected:
			f.Raw = a.requests.rejected(f)
		}
		rewritten = append(rewritten, f.Raw...)
	}
	a.requests.answered()

	for f := range response.Repeated(replyCompleted) {
		status := f.Message()
		id := readContainerID(status.Message(statusContainer))
		delete(a.inherited, id)
		a.workers.complete(id, status)
	}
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
	return a.withoutKnownContainers(rewritten, replyRecovered)
}

// granted follows a new container, and returns it under the request id that the master knows.
func (a *attempt) granted(f wire.Field) wire.Message {
	container := f.Message()
	request, story, onTrial := a.requests.grant(container)
	if story.start != nil {
		id, node := readContainerID(container.Message(containerIdentity)), readNodeID(container.Message(containerNode))
		a.traceGrant(story, id, node)
		story.start.SetWorker(admission.Worker{Front: Name, Scope: a.id.String(), ID: fmt.Sprintf(workerID, id.attempt, id.number)})
		a.blacklist.seen[node] = true
		w := &worker{identity: container.Text(containerIdentity), node: node, request: request, start: story.start, onTrial: onTrial}
		a.workers.add(id, w)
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
