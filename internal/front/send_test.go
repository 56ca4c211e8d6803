package front

import (
	"context"
	"fmt"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/proxy"
)

func TestSuspectsOfARefusal(t *testing.T) {
	for status, want := range map[int]blame.Scope{
		400: blame.Template | blame.Namespace,
		403: blame.Template | blame.Namespace,
		422: blame.Template,
		429: blame.Server,
		500: blame.Template | blame.Namespace | blame.Server,
	} {
		if got := SuspectsOf(status); got != want {
			t.Errorf("%d: got %04b, want %04b", status, got, want)
		}
	}
}

func TestWhatAFailedSendMeans(t *testing.T) {
	notSent := func(err error) error { return fmt.Errorf("%w: %w", proxy.ErrNotSent, err) }
	for err, want := range map[error]admission.Event{
		notSent(context.Canceled): {Phase: admission.Gone},
		notSent(context.DeadlineExceeded): {Phase: admission.Failed, Cause: blame.Cause{
			Reason: "it cannot be reached", Text: "it cannot be reached: timeout", Detail: "not sent: context deadline exceeded",
			Suspects: blame.Server, AtCreate: true, Unsent: true,
		}},
		context.Canceled: {Phase: admission.Unanswered, Cause: blame.Cause{
			Reason: "it did not answer", Text: "it did not answer: the call was given up", Detail: "context canceled",
			Suspects: blame.Template | blame.Namespace | blame.Server, AtCreate: true,
		}},
	} {
		if got := FailedSend("it", err); got != want {
			t.Errorf("%v: got %+v, want %+v", err, got, want)
		}
	}
}
