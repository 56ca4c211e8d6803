package mesos

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	// retryPause stands in for the back-off of a framework that cannot connect. After a 503 some have none.
	retryPause = time.Second
	// A master is taken for dead if it leaves a SUBSCRIBE unanswered for so long, or misses so many heartbeats.
	// A framework that learnt of a new leader from ZooKeeper has no such rule of its own.
	subscribeTimeout = 30 * time.Second
	missedHeartbeats = 3
	// An event is large past smallRecordBytes. It may keep others from the room for hogTimeout, which is
	// less than a framework waits for a heartbeat.
	smallRecordBytes, hogTimeout = 16 << 10, 30 * time.Second
)

var (
	errStopping = front.OwnError(errors.New("the proxy is stopping"))
	errSilent   = front.OwnError(errors.New("the master has gone silent"))
	errHog      = front.OwnError(fmt.Errorf("a large event took over %v to pass, while others waited for its room", hogTimeout))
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
	body, err := front.HoldBody(r)
	if err != nil {
		return nil, err
	}
	if s.info = codecOf(r.Header).readCall(body).Subscribe.FrameworkInfo; s.front.stopping.Load() {
		s.front.cameBack(s.info)
		return nil, errStopping
	}
	defer time.AfterFunc(subscribeTimeout, func() { s.cancel(errSilent) }).Stop()
	return s.front.leader.RoundTrip(r)
}

func (s *subscription) giveUp() {
	s.front.leader.passOver(s.address)
	s.cancel(errSilent)
}

func (s *subscription) relay(from io.ReadCloser) {
	defer s.leave()
	defer s.front.unlist(s)
	defer s.cancel(nil)
	defer from.Close()
	var err error
	for events := bufio.NewReader(from); err == nil; {
		err = s.pass(events)
	}
	if err = cmp.Or(context.Cause(s.ctx), err); !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
		s.front.options.Log.Warn("a framework's subscription is broken", "master", s.address.Host, "cause", front.Describe(err))
	}
	_ = s.out.CloseWithError(err)
}

// pass takes one event from the master to the framework.
func (s *subscription) pass(events *bufio.Reader) error {
	silence := s.timeSilence()
	size, err := readSize(events)
	if silence.Stop(); err != nil {
		return err
	}
	if size > smallRecordBytes {
		if err := s.front.room.Acquire(s.ctx, size); err != nil {
			return err
		}
		defer s.front.room.Release(size)
		passed := make(chan struct{})
		defer close(passed)
		go s.endIfHogging(passed)
	}
	silence = s.timeSilence()
	record, err := readRecord(events, size)
	if silence.Stop(); err != nil {
		return err
	}
	if record = s.hear(record); record != nil {
		s.writing.Lock()
		defer s.writing.Unlock()
		_ = writeRecord(s.out, record) // if the framework has left, ctx ends
	}
	return nil
}

func (s *subscription) timeSilence() *time.Timer {
	return time.AfterFunc(cmp.Or(s.patience, math.MaxInt64), s.giveUp)
}

// endIfHogging lets a framework take its time over an event for as long as no other pays for that.
func (s *subscription) endIfHogging(passed <-chan struct{}) {
	for pause := hogTimeout; ; pause = time.Second {
		select {
		case <-passed:
			return
		case <-time.After(pause):
		}
		if othersWait := !s.front.room.TryAcquire(0); othersWait {
			s.cancel(errHog)
			_ = s.out.CloseWithError(errHog)
			return
		}
	}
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
			s.patience = max(time.Duration(missedHeartbeats*e.Subscribed.HeartbeatSeconds*float64(time.Second)), 0)
			s.front.list(s, id)
		}
	case e.Update.Status.State != "":
		s.framework.update(e.Update.Status)
	case len(e.Offers.Offers) > 0:
		return s.sift(record, e.Offers.Offers)
	}
	return record
}
