package demo

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
)

// These tests use real sockets and the real clock, and assert only what holds at any speed.

func TestWholeRun(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	last, err := scenario{outageFrom: 1, outageTo: 2, limit: 120}.play(t.Context(), func(samples []sample) error {
		out.WriteString(logLine(samples))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	out.WriteString(summary(last))
	t.Log("\n" + out.String())
	wantFit(t, out.String())
	if !last.healthy() || last.direct.refused != 0 {
		t.Errorf("the run ended with %+v", last)
	}
	for _, r := range []reading{last.direct, last.proxied} {
		// Each create was wasted, runs now, or ran until the outage.
		if lost := r.creates - r.wasted - r.running; lost < 0 || lost > workers {
			t.Errorf("%d creates are not accounted for in %+v", lost, r)
		}
	}
}

func TestProxiedSideParksAndRecovers(t *testing.T) {
	t.Parallel()
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	s, err := startSide(ctx, true, fail)
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	await := func(done func(reading) bool) reading {
		t.Helper()
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		for !done(s.read()) {
			if err := sleep(ctx, syncInterval); err != nil {
				t.Fatalf("%v at %+v", err, s.read())
			}
		}
		return s.read()
	}

	s.kubelet.setBroken(true)
	held := await(func(r reading) bool { return r.parked > 0 && r.parkedNow > 0 })
	if p := held.firstParked; p.decision != "parked" || p.gate != "rmproxy/parked" || !strings.Contains(p.because, "exited with code 1") || held.atFault != "template" {
		t.Errorf("during the outage: %+v", held)
	}
	s.kubelet.setBroken(false)
	r := await(func(r reading) bool { return r.running == workers && r.state == breaker.Closed })
	if own := s.proxy.Workloads()[0]; own.Admitted != r.creates || own.Refused != r.refused || own.Parked != 0 {
		t.Errorf("the proxy counts %+v, the simulation %+v", own, r)
	}
}

type writerFunc func(text string) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(string(p)) }

func TestRunStopsOnCancel(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got := ""
	err := Run(ctx, writerFunc(func(text string) error {
		if got += text; text == logHeader {
			cancel()
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, got, intro(standard)+logHeader+"\nStopped before the end.\n")
}

func TestRunStopsWhenItsReaderLeaves(t *testing.T) {
	t.Parallel()
	err := Run(t.Context(), writerFunc(func(text string) error {
		if text == logHeader {
			return io.ErrClosedPipe
		}
		return nil
	}))
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Run = %v, want %v", err, io.ErrClosedPipe)
	}
}
