package hrpc

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// maxWaiting is how many calls may wait behind the one in progress before the relay stops
// reading from the client, and so stops noticing whether it is still there.
const maxWaiting = 4

// A session is one client's connection, and the one to the server that goes with it.
type session struct {
	relay          *Relay
	client, server *conn
	// ctx ends with the session, and both connections close then. The first cause is logged.
	ctx     context.Context
	stop    context.CancelCauseFunc
	readers sync.WaitGroup

	identifier []byte
	responses  chan arrival
	reserved   int64 // by the response that is in use
	succeeded  bool  // the last call did
}

// An arrival is a response, or the reason why no more will come.
type arrival struct {
	packet
	err error
}

// run returns the reason why the session is over, which is io.EOF for an ordinary close.
func (s *session) run() error {
	h, err := s.shakeHands()
	if err != nil {
		return err
	}
	if s.identifier, err = h.unlock(s.relay.options.Keys, s.client, s.server); err != nil {
		return s.copyBytes(h.accepted, err.Error())
	}
	return s.serveCalls()
}

// copyBytes relays a connection that cannot be read.
func (s *session) copyBytes(accepted bool, reason string) error {
	s.readers.Go(func() {
		_, _ = io.Copy(s.server, s.client)
		s.stop(io.EOF)
	})
	if !accepted {
		// Without SASL the server's first words tell, and a stray client should raise no alarm.
		s.server.watching.Wait()
		first := s.server.peek()
		accepted = len(first) > 0 && !startsFatal(first)
	}
	if accepted {
		s.relay.options.Unreadable(s.identifier, reason)
	}
	_, _ = io.Copy(s.client, s.server)
	return io.EOF
}

// serveCalls answers the client's calls, one at a time.
func (s *session) serveCalls() error {
	calls := make(chan packet, maxWaiting)
	s.responses = make(chan arrival)
	s.readers.Go(func() { s.stop(s.readRequests(calls)) })
	s.readers.Go(s.readResponses)
	for {
		select {
		case r := <-calls:
			if s.ctx.Err() != nil || s.relay.draining.Err() != nil {
				return s.takeLeave()
			}
			if err := s.answer(r); err != nil {
				return err
			}
			s.client.calls.release(r.reserved)
			s.releaseResponse()
		case a := <-s.responses:
			return s.unexpected(a)
		case <-s.relay.draining.Done():
			return s.takeLeave()
		case <-s.ctx.Done():
			return io.EOF
		}
	}
}

// takeLeave leaves a fatal response for the client, which reads only when it has made a call.
// It then drops the connection, and hands the exception to its caller.
func (s *session) takeLeave() error {
	if farewell := s.relay.options.Farewell; farewell != nil && s.succeeded && s.ctx.Err() == nil {
		if reply, ok := farewell(s.identifier); ok {
			s.client.send(delimit(packet{id: noCallID}.responseHeader(reply).WithInt(responseStatus, statusFatal))...)
		}
	}
	return io.EOF
}

// readRequests queues calls, and passes the connection context and pings straight on.
func (s *session) readRequests(calls chan<- packet) error {
	for {
		r, err := s.client.receive(&s.client.calls)
		if err != nil {
			return err
		}
		if r.id < 0 {
			s.server.send(r.frame)
			s.client.calls.release(r.reserved)
			continue
		}
		select {
		case calls <- r:
		case <-s.ctx.Done():
			return io.EOF
		}
	}
}

// readResponses queues the server's close behind its responses, so that none is lost to it.
func (s *session) readResponses() {
	for {
		p, err := s.server.receive(&s.server.calls)
		select {
		case s.responses <- arrival{p, err}:
		case <-s.ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// answer puts one call to the Handler, and sends its reply.
func (s *session) answer(r packet) error {
	s.succeeded = false
	if kind, _ := r.header.Uint(requestKind); kind != kindProtobuf {
		resp, err := s.exchange(r.id, r.frame) // It names no method that a Handler could know.
		if err == nil {
			s.respond(resp.frame)
		}
		return err
	}
	call, target, err := r.call()
	if err != nil {
		return s.client.blame(err)
	}

	type outcome struct{ exception, message string }
	headers := map[outcome]wire.Message{} // the server's own, for the outcome that the Handler passes on
	reply, err := s.relay.options.Handler(s.identifier, call, func(call Call) (Reply, error) {
		resp, err := s.exchange(r.id, delimit(r.header, retarget(target, call), call.Body)...)
		if err != nil {
			s.stop(err) // whatever the Handler makes of it
			return Reply{}, err
		}
		reply, err := resp.reply()
		if err != nil {
			s.stop(s.server.blame(err))
			return Reply{}, context.Cause(s.ctx)
		}
		headers[outcome{reply.Exception, reply.Message}] = resp.header
		return reply, nil
	})
	if err != nil {
		return fmt.Errorf("handling %.60q: %v", call.Method, err) //nolint:errorlint // Even an io.EOF of its own is a fault.
	}
	if s.ctx.Err() != nil {
		return io.EOF
	}

	header, ok := headers[outcome{reply.Exception, reply.Message}]
	if !ok {
		header = r.responseHeader(reply)
	}
	if s.succeeded = reply.Exception == ""; !s.succeeded {
		s.respond(delimit(header)...)
	} else {
		s.respond(delimit(header, reply.Body)...)
	}
	return nil
}

// respond sends the client a frame.
func (s *session) respond(pieces ...[]byte) {
	if s.client.calls.held.Load()+s.server.calls.held.Load() > 0 {
		defer stopIfSlow(s.stop).Stop()
	}
	s.client.send(pieces...)
}

func (s *session) releaseResponse() {
	s.server.calls.release(s.reserved)
	s.reserved = 0
}

// exchange sends one request and waits for its response. As only one is ever outstanding,
// all that are made for one call can bear that call's id.
func (s *session) exchange(id int32, pieces ...[]byte) (packet, error) {
	if s.releaseResponse(); s.ctx.Err() == nil {
		s.server.send(pieces...)
	}
	select {
	case a := <-s.responses:
		if a.err != nil || a.status == statusFatal || a.id != id {
			return packet{}, s.unexpected(a)
		}
		s.reserved = a.reserved
		return a.packet, nil
	case <-s.ctx.Done():
		return packet{}, context.Cause(s.ctx)
	}
}

// unexpected returns the reason to close after a, which answers no call.
func (s *session) unexpected(a arrival) error {
	switch {
	case a.err != nil:
		return a.err
	case a.status == statusFatal:
		s.respond(a.frame)
		return a.refusal()
	}
	return s.server.blame(fmt.Errorf("response to call %d, which is not in progress", a.id))
}
