package mesos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
)

// declineWait is the most that later events wait for a DECLINE's answer.
const declineWait = time.Second

var errRefused = errors.New("the master has refused it")

// sift declines the offers that the framework is not to get, and returns an event with the rest, or nil.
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
	decline := s.codec.decline(s.framework.id, withheld, refuseFor)
	switch err := s.send(decline, declineWait); {
	case errors.Is(err, errRefused), front.NotDialled(err): // or nobody would ever have them
		s.front.options.Log.Warn("cannot decline offers: the framework gets them", "workload", s.framework.name, "cause", front.Describe(err))
		return record
	case err != nil: // they may be void, and a task on them would be lost
		go s.insist(decline)
	}
	if len(withheld) == len(offers) {
		return nil
	}
	return s.codec.keepOffers(record, keep)
}

// insist repeats a DECLINE until the master takes it. The subscription's end voids its offers too.
func (s *subscription) insist(decline []byte) {
	for s.send(decline, subscribeTimeout) != nil {
		select {
		case <-time.After(retryPause):
		case <-s.ctx.Done():
			return
		}
	}
}

// send makes a call in the framework's name.
func (s *subscription) send(call []byte, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.address.String(), bytes.NewReader(call))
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
		return front.OwnError(fmt.Errorf("%w with status %d", errRefused, response.StatusCode))
	}
	return nil
}
