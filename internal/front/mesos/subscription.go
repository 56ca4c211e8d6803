package mesos

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	maxSubscribeBytes = 1 << 20
	declineTimeout    = 3 * time.Second
	// retryPause stands in for the back-off of a framework that cannot connect. After a 503 some have none.
	retryPause = time.Second
)

// A subscription is the body of the answer to a SUBSCRIBE. Each event is passed on as soon as it is whole.
type subscription struct {
	front       *Front
	id          string
	ctx         context.Context
	address     *url.URL
	info        frameworkInfo
	codec       codec
	credentials atomic.Pointer[http.Header] // of the framework's latest call that the master took
	framework   *framework                  // set by the first event, before the front lists the subscription

	body   io.Closer
	events *bufio.Reader
	unread bytes.Reader
}

func (f *Front) subscribe(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	body, err := holdBody(r, maxSubscribeBytes)
	if err != nil {
		return nil, err
	}
	response, err := f.leader.RoundTrip(r)
	if err != nil {
		select {
		case <-time.After(retryPause):
		case <-r.Context().Done():
		}
		return nil, err
	}
	if id := response.Header.Get(streamHeader); response.StatusCode == http.StatusOK && id != "" {
		s := &subscription{
			front: f, id: id, ctx: r.Context(), address: response.Request.URL, codec: codecOf(response.Header),
			info: codecOf(r.Header).readCall(body).Subscribe.FrameworkInfo, body: response.Body, events: bufio.NewReader(response.Body),
		}
		s.credentials.Store(new(credentialsOf(r)))
		response.Body = s
	}
	return response, nil
}

func (s *subscription) Read(p []byte) (int, error) {
	for s.unread.Len() == 0 {
		s.unread.Reset(nil)
		record, err := readRecord(s.events)
		if err != nil {
			if !errors.Is(err, io.EOF) && s.ctx.Err() == nil {
				s.front.options.Log.Warn("a framework's subscription is broken", "master", s.address.Host, "cause", front.Describe(err))
			}
			return 0, err
		}
		select {
		case <-s.front.silenced:
			<-s.ctx.Done()
			return 0, s.ctx.Err()
		default:
		}
		if record = s.hear(record); record != nil {
			s.unread.Reset(frame(record))
		}
	}
	return s.unread.Read(p)
}

func (s *subscription) Close() error {
	s.front.unlist(s)
	return s.body.Close()
}

// hear returns what the framework is to get of an event, which may be nothing.
func (s *subscription) hear(record []byte) []byte {
	switch e := s.codec.readEvent(record); {
	case s.framework == nil:
		if id := e.Subscribed.FrameworkID.Value; id != "" {
			s.front.list(s, id)
		}
	case e.Update.Status.State != "":
		s.framework.update(e.Update.Status)
	case len(e.Offers.Offers) > 0:
		return s.sift(record, e.Offers.Offers)
	}
	return record
}

func (s *subscription) sift(record []byte, offers []offer) []byte {
	keep, refuseFor := s.framework.choose(offers)
	var withheld []id
	for i, o := range offers {
		if !keep[i] {
			withheld = append(withheld, o.ID)
		}
	}
	if len(withheld) == 0 {
		return record
	}
	if err := s.decline(withheld, refuseFor); err != nil { // or nobody would ever have them
		s.front.options.Log.Warn("cannot decline offers: the framework gets them", "workload", s.framework.name, "cause", front.Describe(err))
		return record
	}
	if len(withheld) == len(offers) {
		return nil
	}
	return s.codec.keepOffers(record, keep)
}

func (s *subscription) decline(offers []id, refuseFor time.Duration) error {
	ctx, cancel := context.WithTimeout(s.ctx, declineTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.address.String(), bytes.NewReader(s.codec.decline(s.framework.id, offers, refuseFor)))
	if err != nil {
		return err
	}
	request.Header = s.credentials.Load().Clone()
	request.Header.Set("Content-Type", s.codec.mediaType())
	request.Header.Set("User-Agent", "rmproxy")
	request.Header.Set(streamHeader, s.id)
	response, err := s.front.leader.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusAccepted {
		return front.OwnError(fmt.Errorf("status %d", response.StatusCode))
	}
	return nil
}
