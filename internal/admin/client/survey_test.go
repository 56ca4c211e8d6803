package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
)

func TestSurveyTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := func(name string) admin.Workloads {
			list := listOf(admission.Status{
				Name: name, State: breaker.Open, AtFault: "template", LastFailure: "ErrImagePull", Parked: 8,
				HeldSince: time.Now().Add(-90 * time.Second), NextProbe: time.Now().Add(5 * time.Second),
			})
			list.Workloads[0].Suspects = []admin.Suspect{{Kind: "image", Name: "etl:2"}, {Kind: "node", Name: "only-" + name}}
			list.Workloads[0].Detail = "Error\nCaused by: a wrapper\nCaused by: no such tag\n\tat Main\nShutting down\n"
			return list
		}
		observed := down("c/tried")
		observed.Notices = []admin.Notice{{Kind: "observe-mode"}, {Kind: "watch-down", Warning: true, Title: "A watch is down.", Text: "On 1 of 1."}}
		survey := admin.Survey{Scope: "all namespaces of prod", Unguarded: []admin.Gap{{Pod: "a/bare", Reason: "no webhook"}}}
		survey.Add("a/jm", listOf(admission.Status{Name: "a/fine", State: breaker.Closed, Running: 4, LastFailure: "long ago"}))
		survey.Add("ops/gateway", down("b/etl"))
		survey.Add("b/jm", listOf(admission.Status{Name: "b/spent", State: breaker.Paused, AfterResume: breaker.Exhausted, LastFailure: "OOMKilled"}))
		survey.Add("c/jm", observed)
		survey.Arrange()
		const want = `WORKLOAD  POD          STATE                              HELD FOR  NEXT TRY                RUNNING  PARKED  AT FAULT  CAUSE
b/etl     ops/gateway  open (cooling down)                1m30s     in 5s                   0        8       template  ErrImagePull
c/tried   jm           open (cooling down), not enforced  1m30s     in 5s                   0        8       template  ErrImagePull
b/spent   jm           paused                             -         after reset and resume  0        0       -         OOMKilled
a/fine    jm           closed (admitting)                 -         any time                4        0       -         -

Held back: 2 of 4 workloads, from 4 pods with a proxy in all namespaces of prod
  b/etl: ErrImagePull
    > Caused by: no such tag
  b/spent: OOMKilled
The same image, etl:2: b/etl, c/tried

! Unguarded: 1 labeled pod with no sidecar. Such a job has no cool-down and no budget until its pod is made anew.
  a/bare: no webhook

! A watch is down.
  c/jm: On 1 of 1.
`
		var out strings.Builder
		if err := PrintSurvey(&out, survey, "", false); err != nil || out.String() != want {
			t.Errorf("got %v and\n%s\nwant\n%s", err, &out, want)
		}
	})
}

func TestAPodCannotWriteOnTheTerminal(t *testing.T) {
	const text = "é\x1b[2J\u009b\r"
	list := listOf(admission.Status{Name: text, State: text, LastFailure: text, AtFault: text}, admission.Status{Name: "a/b"})
	list.Workloads[0].LogTail = text
	list.Notices = []admin.Notice{{Warning: true, Title: text, Text: text}}
	for i := range list.Workloads {
		list.Workloads[i].Suspects = []admin.Suspect{{Kind: text, Name: text}}
	}
	survey := admin.Survey{Unread: []admin.Gap{{Pod: "a/other", Reason: text}}}
	survey.Add("a/jm", list)
	survey.Arrange()
	var out strings.Builder
	err := errors.Join(PrintSurvey(&out, survey, "", false), PrintSurvey(&out, survey, text, false), PrintSurvey(&out, survey, "", true),
		PrintSurvey(&out, survey, "no/such", false),
		ActOnSurvey(&out, survey, text, func(string) (admin.Workload, error) { return list.Workloads[0], nil }),
		ActOnSurvey(&out, survey, text, func(string) (admin.Workload, error) { return admin.Workload{}, errors.New(text) }))
	if all := out.String() + err.Error(); !strings.Contains(all, `é\u001b[2J`) || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("printed %q", all)
	}
}

func TestALongCauseKeepsItsRoot(t *testing.T) {
	list := listOf(admission.Status{Name: "a/b", LastFailure: "Error: " + strings.Repeat("wrapped: ", 50) + "Caused by: no such bucket"})
	if out := status(t, list, time.Now(), "", false); !strings.Contains(out, "Error: wrapped") || !strings.Contains(out, " [...] ") ||
		!strings.HasSuffix(out, "Caused by: no such bucket\n") {
		t.Errorf("printed %s", out)
	}
}

func TestAnOrderWithNoAnswerIsNotSaidToHaveFailed(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		giveUp()
		<-r.Context().Done()
	}))
	defer server.Close()
	c, err := New(server.URL, "")
	if err == nil {
		err = c.Act(ctx, io.Discard, "a/b", "pause")
	}
	if err == nil || !strings.Contains(err.Error(), "may have taken effect") {
		t.Errorf("error = %v", err)
	}
}
