package client

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
)

type inProcess http.HandlerFunc

func (serve inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	serve(w, r)
	return w.Result(), nil
}

func clientOf(t *testing.T, serve inProcess) *Client {
	t.Helper()
	c, err := New("proxy.invalid:7471", "")
	if err != nil {
		t.Fatal(err)
	}
	c.http.Transport = serve
	return c
}

// status prints a list that was sent when the proxy's clock showed date.
func status(t *testing.T, list admin.Workloads, date time.Time, workload string, asJSON bool) string {
	t.Helper()
	var out strings.Builder
	if err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", date.UTC().Format(http.TimeFormat))
		_ = json.NewEncoder(w).Encode(list)
	}).Status(t.Context(), &out, workload, asJSON); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func listOf(statuses ...admission.Status) (list admin.Workloads) {
	for _, s := range statuses {
		list.Workloads = append(list.Workloads, admin.Workload{Status: s})
	}
	return list
}

func TestTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fastClock := time.Now().Add(time.Hour)
		list := listOf([]admission.Status{
			{Name: "a/fine", State: breaker.Closed, Admitted: 12},
			{Name: "a/steered", State: breaker.Closed, AtFault: "node"},
			{Name: "b/busy", State: breaker.Closed, Waiting: 4},
			{Name: "b/capped", State: breaker.Closed, Parked: 6},
			{
				Name: "c/down", State: breaker.Open, Refused: 90, Abandoned: 2, Failed: 5, AtFault: "template",
				LastFailure: "OOMKilled", NextProbe: fastClock.Add(7200 * time.Millisecond),
			},
			{Name: "d/spent", State: breaker.Exhausted, Failed: 3, Budget: 3, LastFailure: "Error"},
		}...)
		list.Notices = []admin.Notice{{Title: "Observe mode."}}
		const want = `! Observe mode.

WORKLOAD   STATE                NEXT TRY     PARKED  ADMITTED  REFUSED  HUNG UP  FAILED  BUDGET LEFT  AT FAULT  LAST FAILURE
d/spent    exhausted            after reset  0       0         0        0        3       0 of 3       -         Error
c/down     open (cooling down)  in 8s        0       0         90       2        5       -            template  OOMKilled
b/busy     closed (admitting)   4 in line    0       0         0        0        0       -            -         -
b/capped   closed (admitting)   6 in line    6       0         0        0        0       -            -         -
a/steered  closed (admitting)   any time     0       0         0        0        0       -            node      -
a/fine     closed (admitting)   any time     0       12        0        0        0       -            -         -
`
		if got := status(t, list, fastClock, "", false); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func TestPortrait(t *testing.T) {
	list := listOf(admission.Status{
		Name: "a/b", State: breaker.Open, NextProbe: time.Now().Add(time.Minute), AtFault: "server", BarredNodes: []string{"n1", "n2"},
		Admitted: 9, Refused: 8, Abandoned: 7, Waiting: 6, Parked: 5, Running: 4, Started: 4, Failed: 3, LastFailure: "503",
	})
	list.Workloads[0].AtCreate = true
	const want = `Workload:      a/b
State:         open (cooling down)
Held since:    -
Next try:      when a dry run passes
At fault:      the API server, which answers creates with an error or not at all
Barred nodes:  n1, n2
Last failure:  503
Budget left:   -
Requests:      9 admitted, 8 refused, 7 hung up, 0 collapsed, 6 waiting
Workers:       5 parked, 0 starting, 4 running; in all 4 started, 3 failed
`
	if got := status(t, list, time.Now(), "a/b", false); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestNoControlCharacterIsPrinted(t *testing.T) {
	const text = "é\x1b[2J\u009b\x7f\u202e\r\t\U000e0001"
	list := listOf(admission.Status{Name: text, State: text, LastFailure: text, AtFault: text, BarredNodes: []string{text}})
	list.Notices = []admin.Notice{{Text: text}}
	asJSON := status(t, list, time.Now(), "", true)
	for _, out := range []string{status(t, list, time.Now(), "", false), status(t, list, time.Now(), text, false), asJSON} {
		if !strings.Contains(out, `é\u001b[2J`) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("printed %q", out)
		}
	}
	var back admin.Workloads
	if err := json.Unmarshal([]byte(asJSON), &back); err != nil || !reflect.DeepEqual(back.Workloads[0], list.Workloads[0]) {
		t.Errorf("the JSON reads back as %+v, %v", back, err)
	}
}

func TestErrors(t *testing.T) {
	for _, test := range []struct {
		action, workload string
		code             int
		body, want       string
	}{
		{"", "a/b", 200, `{"workloads":[]}`, `no workload is named "a/b"`},
		{"", "", 200, `{}`, "is not rmproxy's admin listener"},
		{"", "", 200, `<html>`, "does not answer like rmproxy's"},
		{"reset", "etl", 200, `{}`, "NAMESPACE/NAME"},
		{"reset", "a/b", 302, "", "answered 302"},
		{"reset", "a/b", 403, "no\x1b\n", `answered 403: no\u001b`},
	} {
		c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(test.code)
			_, _ = io.WriteString(w, test.body)
		})
		var err error
		if test.action == "" {
			err = c.Status(t.Context(), io.Discard, test.workload, false)
		} else {
			err = c.Act(t.Context(), io.Discard, test.workload, test.action)
		}
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: error = %v", test, err)
		}
	}
}
