package rest

import (
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
)

func TestFailedApplicationsOpenTheBreakerUntilOneRuns(t *testing.T) {
	inBubble(t, setup{toml: strict}, func(f *fixture) {
		for n := range 2 {
			if got, want := f.submit(n, 202).header.Get("Location"), "http://proxy.invalid"+appsPath+"/"+idOf(n); got != want {
				t.Errorf("Location is %s, want %s", got, want)
			}
			f.become(n, failed)
		}
		if got, want := f.want(breaker.Open, 2, 0, 0, 2).LastFailure, "ApplicationFailed: its master exited with code 1"; got != want {
			t.Errorf("the cause is %q, want %q", got, want)
		}
		refusal := f.submit(2, 429)
		if refusal.decision != "cooling-down" || !strings.Contains(refusal.body, "exited with code 1") {
			t.Errorf("the refusal is %+v", refusal)
		}
		seconds, _ := strconv.Atoi(refusal.header.Get("Retry-After"))
		pass(time.Duration(seconds-1) * time.Second)
		f.submit(2, 429)
		pass(time.Second)
		f.submit(2, 202)
		pass(2 * time.Second) // a probe that waits for a node's heartbeat keeps its place
		f.submit(3, 429)
		f.become(2, running)
		pass(40 * time.Second)
		f.want(breaker.Closed, 3, 0, 1, 2)
		f.wantRequests("POST", 3)
	})
}

func TestRefusalsHaveTheShapeThatTheCallerReads(t *testing.T) {
	const message = "rmproxy: workload yarn/etl is held back (paused): it is paused until it is resumed"
	const class = "org.apache.hadoop.yarn.exceptions.YarnException"
	inJSON := `{"RemoteException":{"exception":"YarnException","message":"` + message + `","javaClassName":"` + class + `"}}`
	inXML := "<RemoteException><exception>YarnException</exception><message>" + message +
		"</message><javaClassName>" + class + "</javaClassName></RemoteException>"
	inBubble(t, setup{toml: strict}, func(f *fixture) {
		f.pause()
		for _, c := range []struct{ path, accept, wantType, want string }{
			{appsPath, "*/*", jsonType, inJSON},
			{appsPath, "application/xml;q=0.5, application/json", jsonType, inJSON},
			{appsPath, "text/html, application/xml;q=0.9, */*;q=0.8", xmlType, inXML},
			{servicesPath, xmlType, jsonType, `{"diagnostics":"` + message + `"}`},
		} {
			got := f.send(429, http.MethodPost, c.path, `{"name":"etl","application-name":"etl"}`, "Accept", c.accept)
			if !strings.HasSuffix(got.body, c.want) || got.header.Get("Content-Type") != c.wantType ||
				got.decision != "paused" || got.header.Get("Retry-After") != "10" {
				t.Errorf("%s for %s: got %+v, want %s", c.path, c.accept, got, c.want)
			}
		}
	})
}

func TestOnlyWhatStartsSomethingIsRefused(t *testing.T) {
	const service, worker = servicesPath + "/etl", servicesPath + "/etl/components/worker"
	flex := func(count int) string {
		return fmt.Sprintf(`{"state":"FLEX","components":[{"name":"worker","number_of_containers":%d}]}`, count)
	}
	inBubble(t, setup{toml: strict}, func(f *fixture) {
		f.pause()
		f.workers = 3
		for _, c := range []struct {
			want               int
			method, path, body string
		}{
			{429, "POST", appsPath + "/", etl(1)},
			{429, "POST", "/ws/v1//cluster/apps;a=b", etl(1)},
			{429, "POST", servicesPath, `{"name":"etl"}`},
			{429, "PUT", service, `{"state":"STARTED"}`},
			{429, "PUT", service, flex(4)},
			{429, "PUT", worker, `{"number_of_containers":"4"}`},
			{200, "PUT", service, flex(3)},
			{200, "PUT", service, flex(-1)},
			{200, "PUT", worker, `{"number_of_containers":2}`},
			{200, "PUT", worker, `{"state":"UPGRADING","number_of_containers":9}`},
			{200, "PUT", service, `{"state":"STOPPED"}`},
			{200, "PUT", service, `{"lifetime":60}`},
			{202, "POST", servicesPath, `{"name":"etl","state":"STOPPED"}`},
			{200, "DELETE", service, ""},
			{200, "POST", appsPath + "/new-application", ""},
			{200, "PUT", appsPath + "/" + idOf(1) + "/state", `{"state":"KILLED"}`},
			{200, "GET", appsPath, ""},
		} {
			f.send(c.want, c.method, c.path+asAnn, c.body)
		}
		// With the present count out of sight, only a flex to nothing is plainly down.
		f.setFault(on(http.MethodGet, answering(500, "")))
		f.send(429, http.MethodPut, service, flex(2))
		f.send(200, http.MethodPut, service, flex(0))
	})
}

func TestServicesAreFollowedByTheirApplication(t *testing.T) {
	withImage := func(image string) string { return `{"name":"etl","components":[{"artifact":{"id":"` + image + `"}}]}` }
	inBubble(t, setup{toml: strict}, func(f *fixture) {
		f.send(200, http.MethodPut, servicesPath+"/etl/components/worker", `{"number_of_containers":2}`)
		f.want(breaker.Closed, 1, 0, 0, 0)
		f.send(202, http.MethodPost, servicesPath, withImage("v1"))
		f.become(1, failed)
		f.send(200, http.MethodPut, servicesPath+"/etl", `{"state":"STARTED"}`)
		f.become(2, failed)
		f.want(breaker.Open, 3, 0, 0, 2)
		f.send(429, http.MethodPost, servicesPath, withImage("v1"))
		f.send(202, http.MethodPost, servicesPath, withImage("v2"))
	})
}

func TestWhichCreatesShareAnAnswer(t *testing.T) {
	type request struct{ query, body, authorization string }
	const decrement = `{"state":"FLEX","components":[{"name":"a","number_of_containers":-1},{"name":"b","number_of_containers":2}]}`
	for name, c := range map[string]struct {
		method, path string
		a, b         request
		wantSent     int
	}{
		"the same submit":  {"POST", appsPath, request{asAnn, etl(1), ""}, request{asAnn, etl(1), ""}, 1},
		"the same service": {"POST", servicesPath, request{"", `{"name":"etl"}`, "Basic a"}, request{"", `{"name":"etl"}`, "Basic a"}, 1},
		"a new id":         {"POST", appsPath, request{asAnn, etl(1), ""}, request{asAnn, etl(2), ""}, 2},
		"another user":     {"POST", appsPath, request{asAnn, etl(1), ""}, request{"?user.name=bob", etl(1), ""}, 2},
		"another password": {"POST", appsPath, request{"", etl(1), "Basic a"}, request{"", etl(1), "Basic b"}, 2},
		"nameless callers": {"POST", appsPath, request{"", etl(1), ""}, request{"", etl(1), ""}, 2},
		"one SPNEGO token": {"POST", appsPath, request{asAnn, etl(1), "Negotiate a"}, request{asAnn, etl(1), "Negotiate a"}, 2},
		"a decrement":      {"PUT", servicesPath + "/etl", request{asAnn, decrement, ""}, request{asAnn, decrement, ""}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, setup{}, func(f *fixture) {
				f.setFault(on(c.method, f.slowly))
				var callers sync.WaitGroup
				for _, r := range []request{c.a, c.b} {
					var header []string
					if r.authorization != "" {
						header = []string{"Authorization", r.authorization}
					}
					callers.Go(func() {
						if got := f.try(f.t.Context(), c.method, c.path+r.query, r.body, header...); got.code/100 != 2 {
							t.Errorf("got %+v", got)
						}
					})
				}
				callers.Wait()
				f.wantRequests(c.method, c.wantSent)
				if got := f.core.Statuses()[0].Collapsed; got != 2-c.wantSent {
					t.Errorf("%d were counted as collapsed", got)
				}
			})
		})
	}
}

func TestARepeatedIDCountsOnceAndIsNotRefused(t *testing.T) {
	inBubble(t, setup{toml: strict}, func(f *fixture) {
		f.submit(1, 202)
		f.submit(1, 202)
		f.become(1, failed)
		f.pause()
		f.submit(1, 202)
		pass(time.Minute)
		f.want(breaker.Paused, 1, 0, 0, 1)
		f.wantRequests("POST", 3)
	})
}

func TestMaxLiveStopsATwinUnderANewID(t *testing.T) {
	inBubble(t, setup{toml: strict + "max_live = 1"}, func(f *fixture) {
		f.submit(1, 202)
		f.become(1, running)
		pass(time.Hour)
		if got := f.submit(2, 429).decision; got != "too-many-live" {
			t.Errorf("the decision is %q", got)
		}
		f.become(1, report{State: "FINISHED", FinalStatus: "SUCCEEDED"})
		pass(maxPollInterval)
		f.submit(2, 202)
	})
}

func TestAnUndeliveredAnswerIsReplayedWhileTheServiceLasts(t *testing.T) {
	for state, wantSent := range map[string]int{"RUNNING": 1, "KILLED": 2} {
		inBubble(t, setup{}, func(f *fixture) {
			f.setFault(on(http.MethodPost, f.slowly))
			ctx, cancel := context.WithTimeout(f.t.Context(), time.Millisecond)
			defer cancel()
			f.try(ctx, http.MethodPost, servicesPath+asAnn, `{"name":"etl"}`)
			pass(2 * time.Second)
			f.become(1, report{State: state})
			if got := f.send(202, http.MethodPost, servicesPath+asAnn, `{"name":"etl"}`); !strings.Contains(got.body, idOf(wantSent)) {
				t.Errorf("after %s the answer is %+v", state, got)
			}
			f.wantRequests("POST", wantSent)
		})
	}
}

func TestALostAnswerIsLookedUp(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(on(http.MethodPost, f.losingReply))
		if got := f.submit(1, 202); got.decision != "replayed" || !strings.HasSuffix(got.header.Get("Location"), idOf(1)) {
			t.Errorf("got %+v", got)
		}
		f.become(1, running)
		f.setFault(on(http.MethodPost, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		f.submit(2, 502)
		f.want(breaker.Closed, 2, 0, 1, 1)
	})
}

func TestTheServersRefusalsPassAndAreJudged(t *testing.T) {
	exception := func(message string) string { return `{"RemoteException":{"message":"` + message + `"}}` }
	for _, c := range []struct {
		status          int
		body, wantCause string
	}{
		{400, exception(`bad value open-sesame\nat line 2`), "400 Bad Request"},
		{400, "<RemoteException><message>to unknown queue: q</message></RemoteException>", "400 Bad Request: its queue is unknown, or is not a leaf"},
		{503, "<html>down", "503 Service Unavailable"},
		{401, "", ""},
		{403, "App submission via REST is disabled.", ""},
		{400, exception("org.apache.hadoop.security.AccessControlException: not this queue"), ""},
		{400, exception("Application with id 1 is already present! Cannot add a duplicate!"), ""},
		{500, `{"diagnostics":"Service name etl is already taken."}`, ""},
		{200, "<html>please sign in", ""},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			f.setFault(on(http.MethodPost, answering(c.status, c.body)))
			if got := f.submit(1, c.status).body; got != c.body {
				t.Errorf("the body is %q, want %q", got, c.body)
			}
			if got := f.want(breaker.Closed, 1, 0, 0, min(len(c.wantCause), 1)).LastFailure; got != c.wantCause {
				t.Errorf("the cause is %q, want %q", got, c.wantCause)
			}
		})
	}
}

func TestACompressedAnswerIsRead(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(on(http.MethodPost, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusBadRequest)
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			fmt.Fprint(zipped, `{"RemoteException":{"message":"to unknown queue: q"}}`)
		}))
		f.submit(1, 400)
		if got := f.want(breaker.Closed, 1, 0, 0, 1).LastFailure; got != "400 Bad Request: its queue is unknown, or is not a leaf" {
			t.Errorf("the cause is %q", got)
		}
	})
}

func TestNoAnswerIsWordedAsTheClientExpects(t *testing.T) {
	const words = "rmproxy got no answer from the upstream"
	for _, c := range []struct{ path, accept, body, want string }{
		{appsPath, jsonType, etl(1), `"message":"` + words},
		{appsPath, xmlType, etl(1), "<message>" + words},
		{servicesPath, jsonType, `{"name":"etl"}`, `{"diagnostics":"` + words},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			f.setFault(on(http.MethodPost, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
			if got := f.send(502, http.MethodPost, c.path+asAnn, c.body, "Accept", c.accept).body; !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestObserveModeLeavesLostAnswersAndDuplicatesToTheServer(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.core.SetObserving(true)
		f.setFault(on(http.MethodPost, f.losingReply))
		f.submit(1, 502)
		f.setFault(on(http.MethodPost, f.slowly))
		go f.try(f.t.Context(), http.MethodPost, appsPath+asAnn, etl(2))
		f.submit(2, 202)
		pass(time.Second)
		f.wantRequests("POST", 3)
	})
}
