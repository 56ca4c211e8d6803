package rest

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// lastFailure hears what the metrics and the history are told of a failure.
type lastFailure struct {
	atomic.Pointer[admission.Judgement]
}

func (l *lastFailure) Judged(j admission.Judgement) {
	if j.Verdict == breaker.Failed {
		l.Store(&j)
	}
}
func (*lastFailure) Decided(admission.Ruling)       {}
func (*lastFailure) Changed(string, breaker.Change) {}
func (*lastFailure) Forgotten(string)               {}

// Users' alerts match on these labels and texts. A text that ends in "..." goes on with Go's own words.
func TestCauseTextsAndReasonLabels(t *testing.T) {
	meeting := func(handle http.HandlerFunc, code int) func(*fixture) {
		return func(f *fixture) {
			f.setFault(on(http.MethodPost, handle))
			f.submit(1, code)
		}
	}
	for _, test := range []struct {
		fail         func(*fixture)
		reason, text string
	}{
		{func(f *fixture) {
			f.submit(1, 202)
			f.become(1, failed)
		}, "ApplicationFailed", "ApplicationFailed: its master exited with code 1"},
		{meeting(answering(400, `{"RemoteException":{"message":"too much"}}`), 400), "400 Bad Request", "400 Bad Request"},
		{meeting(answering(503, "<html>down"), 503), "503 Service Unavailable", "503 Service Unavailable"},
		{meeting(answering(200, "There is no active RM right now."), 503), "no ResourceManager is active", "no ResourceManager is active"},
		{
			meeting(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 502),
			"the ResourceManager did not answer", "the ResourceManager did not answer: ...",
		},
		{func(f *fixture) {
			f.servers[rm1].Down.Store(true)
			f.submit(1, 502)
		}, "the ResourceManager cannot be reached", "the ResourceManager cannot be reached: dial..."},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			var last lastFailure
			f.core.AddObserver(&last)
			test.fail(f)
			pass(0)
			begin, open := strings.CutSuffix(test.text, "...")
			if got := last.Load(); got == nil || got.Reason != test.reason || got.Cause != begin && (!open || !strings.HasPrefix(got.Cause, begin)) {
				f.t.Errorf("got %+v, want %q and %q", got, test.reason, test.text)
			}
		})
	}
}
