package rest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/front"
)

const killPath = appsPath + "/application_1_0001/state"

// redirecting makes a server the standby of the one at the given address.
func redirecting(standby, active string) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Host != standby || r.URL.Path == clusterPath+"/info" {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body)
		http.Redirect(w, r, "http://"+active+r.RequestURI, http.StatusTemporaryRedirect)
		return true
	}
}

func TestAStandbysRedirectIsFollowed(t *testing.T) {
	for _, active := range []string{rm2, "rm2.alias.invalid:8088"} {
		inBubble(t, setup{standby: true}, func(f *fixture) {
			f.setFault(redirecting(rm1, active))
			if got := f.send(200, http.MethodPut, killPath, "KILLED").body; got != "KILLED" {
				t.Errorf("the active got the body %q", got)
			}
			if got := f.submit(1, 202).header.Get("Location"); !strings.HasPrefix(got, "http://proxy.invalid/") {
				t.Errorf("Location is %s", got)
			}
			f.send(200, http.MethodGet, clusterPath+"/info", "")
			f.wantRequests(rm1, 2) // the first kill, and the question about rm1 itself

			f.setFault(redirecting(rm2, rm1))
			f.submit(2, 202)
			f.become(1, running)
			f.want(breaker.Closed, 2, 1, 1, 0)
		})
	}
}

func TestASubmitRepeatedAtTheOtherListenerCountsOnce(t *testing.T) {
	inBubble(t, setup{standby: true}, func(f *fixture) {
		for _, f.client.Transport = range f.listeners {
			f.submit(1, 202)
		}
		f.become(1, running)
		f.want(breaker.Closed, 1, 0, 1, 0)
	})
}

func TestADeadActiveLeadsBackToTheUpstream(t *testing.T) {
	inBubble(t, setup{standby: true}, func(f *fixture) {
		f.setFault(redirecting(rm1, rm2))
		f.send(200, http.MethodGet, appsPath, "")
		f.servers[rm2].Down.Store(true)
		f.setFault(nil)
		pass(time.Minute) // the idle connection closes
		f.send(200, http.MethodPut, killPath, "KILLED")
		f.wantRequests("PUT "+rm1, 1)
	})
}

func TestWhatCannotBeResentIsRedirectedToTheProxy(t *testing.T) {
	for body, header := range map[string][]string{"KILLED": {"Authorization", "Negotiate a"}, strings.Repeat(" ", front.UsualBodyBytes+1): nil} {
		inBubble(t, setup{standby: true}, func(f *fixture) {
			f.setFault(redirecting(rm1, rm2))
			if got := f.send(307, http.MethodPut, killPath+asAnn, body, header...).header.Get("Location"); got != killPath+asAnn {
				t.Errorf("Location is %s", got)
			}
			f.wantRequests(rm2, 0)
			f.setFault(on(http.MethodPut, func(w http.ResponseWriter, r *http.Request) {
				n, _ := io.Copy(io.Discard, r.Body)
				time.Sleep(time.Second)
				fmt.Fprint(w, r.Host, " got ", n)
			}))
			if got := f.send(200, http.MethodPut, killPath+asAnn, body, header...).body; got != fmt.Sprint(rm2, " got ", len(body)) {
				t.Errorf("%s of %d bytes", got, len(body))
			}
		})
	}
}

func TestRedirectsThatLeadNowhere(t *testing.T) {
	for active, want := range map[string]string{
		"elsewhere.invalid:8088": "http://elsewhere.invalid:8088 is not an upstream in yarn.rest",
		"rm2.invalid:9999":       "is not an upstream",
		rm1:                      "in 3 tries",
	} {
		inBubble(t, setup{standby: true}, func(f *fixture) {
			f.setFault(redirecting(rm1, active))
			if got := f.submit(1, 502); !strings.Contains(got.body, want) || got.header.Get("Location") != "" {
				t.Errorf("got %+v, want %q", got, want)
			}
			f.want(breaker.Closed, 1, 0, 0, 0)
		})
	}
}

func TestNoActiveServerIsNoSuccess(t *testing.T) {
	inBubble(t, setup{standby: true}, func(f *fixture) {
		f.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Refresh", "7;url=http://"+rm1+"/")
			w.WriteHeader(http.StatusTemporaryRedirect)
			return true
		})
		if got := f.submit(1, 503).header.Get("Retry-After"); got != "7" {
			t.Errorf("Retry-After is %q", got)
		}
		if got := f.send(307, http.MethodGet, appsPath, "").header.Get("Refresh"); got != "7" {
			t.Errorf("Refresh is %q", got)
		}
		f.setFault(on(http.MethodPut, answering(200, "There is no active RM right now.\n")))
		f.send(503, http.MethodPut, servicesPath+"/etl", `{"state":"STARTED"}`)
		f.want(breaker.Closed, 2, 0, 0, 2)
	})
}

func TestAnUnreachableServerIsAFailureUnlessThereIsAnother(t *testing.T) {
	for standby, wantFailed := range map[bool]int{false: 1, true: 0} {
		inBubble(t, setup{standby: standby}, func(f *fixture) {
			f.servers[rm1].Down.Store(true)
			if got := f.send(502, http.MethodPost, appsPath, etl(1), "Accept", xmlType).body; !strings.Contains(got, "<RemoteException>") {
				t.Errorf("the body is %q", got)
			}
			f.want(breaker.Closed, 1, 0, 0, wantFailed)
			f.wantRequests(rm2, 0)
		})
	}
}
