package mesos

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	maxSubscribeBytes = 1 << 20
	// retryPause stands in for the back-off of a framework that cannot connect. After a 503 some have none.
	retryPause = time.Second
	// A master is taken for dead if it leaves a SUBSCRIBE unanswered for so long, or misses so many heartbeats.
	// A framework that learnt of a new leader from ZooKeeper has no such rule of its own.
	subscribeTimeout = 30 * time.Second
	missedHeartbeats = 3
)

var (
	errStopping = front.OwnError(errors.New("the proxy is stopping"))
	errSilent   = front.OwnError(errors.New("the master has gone silent"))
)

// A subscription passes the events of one SUBSCRIBE on, each as soon as it is whole.
type subscription struct {
	front       *Front
	id          string
	address     *url.URL
	info        frameworkInfo
	codec       codec
	credentials atomic.Pointer[http.Header] // of the framework's latest call that the master took

	// ctx ends the master's side. In a stop that outlasts the framework's, whose calls it keeps valid.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// left is closed once the framework is done with this subscription's events.
	left  chan struct{}
	leave func()

	writing sync.Mutex
	out     *io.PipeWriter

	// Set by the first event, before the front lists the subscription.
	framework *framework
	patience  time.Duration
}

func (f *Front) subscribe(r *http.Request) (*http.Response, error) {
	s := &subscription{front: f, left: make(chan struct{})}
	s.leave = sync.OnceFunc(func() { close(s.left) })
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(r.Context()))
	context.AfterFunc(r.Context(), func() {
		if !f.stopping.Load() {
			s.cancel(nil)
		}
	})
	response, err := s.open(r.Clone(s.ctx))
	if err != nil {
		select {
		case <-time.After(retryPause):
		case <-r.Context().Done():
		}
		return nil, err
	}
	if s.id = response.Header.Get(streamHeader); response.StatusCode == http.StatusOK && s.id != "" {
		s.address, s.codec = response.Request.URL, codecOf(response.Header)
		s.credentials.Store(new(credentialsOf(r)))
		events := response.Body
		response.Body, s.out = io.Pipe()
		go s.relay(events)
	}
	return response, nil
}

func (s *subscription) open(r *http.Request) (*http.Response, error) {
	body, err := holdBody(r, maxSubscribeBytes)
	if err != nil {
		return nil, err
	}
	if s.info = codecOf(r.Header).readCall(body).Subscribe.FrameworkInfo; s.front.stopping.Load() {
		s.front.cameBack(s.info)
		return nil, errStopping
	}
	defer time.AfterFunc(subscribeTimeout, s.giveUp).Stop()
	return s.front.leader.RoundTrip(r)
}

func (s *subscription) giveUp() {
	s.front.leader.passOver(s.front.leader.current.Load())
	s.cancel(errSilent)
}

func (s *subscription) relay(from io.ReadCloser) {
	defer s.leave()
	defer s.front.unlist(s)
	defer s.cancel(nil)
	defer from.Close()
	for events := bufio.NewReader(from); ; {
		record, err := s.await(events)
		if err != nil {
			if cause := context.Cause(s.ctx); cause != nil {
				err = cause
			}
			if !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
				s.front.options.Log.Warn("a framework's subscription is broken", "master", s.address.Host, "cause", front.Describe(err))
			}
			_ = s.out.CloseWithError(err)
			return
		}
		if record = s.hear(record); record != nil {
			s.writing.Lock()
			_ = writeRecord(s.out, record) // if the framework has left, ctx ends
			s.writing.Unlock()
		}
	}
}

func (s *subscription) await(events *bufio.Reader) ([]byte, error) {
	if s.patience > 0 {
		defer time.AfterFunc(s.patience, s.giveUp).Stop()
	}
	return readRecord(events)
}

// end ends the framework's side alone, between two events.
func (s *subscription) end() {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.out.Close()
}

// hear returns what the framework is to get of an event, which may be nothing.
func (s *subscription) hear(record []byte) []byte {
	switch e := s.codec.readEvent(record); {
	case s.framework == nil:
		if id := e.Subscribed.FrameworkID.Value; id != "" {
			s.patience = time.Duration(missedHeartbeats * e.Subscribed.HeartbeatSeconds * float64(time.Second))
			s.front.list(s, id)
		}
	case e.Update.Status.State != "":
		s.framework.update(e.Update.Status)
	case len(e.Offers.Offers) > 0:
		return s.sift(record, e.Offers.Offers)
	}
	return record
}
