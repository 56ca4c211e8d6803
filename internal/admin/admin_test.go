package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
)

func TestRoutes(t *testing.T) {
	f := newFixture(t, admin.Options{Metrics: http.RedirectHandler("/counted", http.StatusFound)})
	f.trip("batch/etl")

	// In order: each sees what those before it did.
	for _, step := range []struct {
		request, peer, origin string
		code                  int
		body                  string
	}{
		{"GET http://pod/healthz", remote, "", 200, "ok"},
		{"GET http://pod/readyz", remote, "", 200, "ok"},
		{"GET http://pod/metrics", remote, "", 302, "/counted"},
		{"POST " + api + "/batch/etl/reset", remote, "", 403, "only from loopback"},
		{"POST " + api + "/batch/etl/reset", local, "https://page.example", 403, "cross-origin"},
		{"POST http://rebound.example/api/v1/workloads/batch/etl/reset", local, "http://rebound.example", 403, "only from loopback"},
		{"GET " + api + "/batch/etl/reset", local, "", 405, ""},
		{"GET " + api, remote, "", 200, `"failed":2,"last_failure":""`},
		{"GET " + api, local, "", 200, `{"workloads":[{"name":"batch/etl","state":"open","admitted":3,"refused":0,` +
			`"collapsed":0,"starting":1,"started":0,"failed":2,"last_failure":"OutOfcpu","next_probe":"`},
		{"POST " + api + "/batch/etl/pause", local, "", 200, `"state":"paused"`},
		{"POST " + api + "/batch/etl/resume", local, "", 200, `"state":"open"`},
		{"POST " + api + "/batch/etl/reset", local, "http://localhost", 200, `"state":"closed"`},
		{"POST " + api + "/batch/other/reset", local, "", 404, `no workload is named "batch/other"`},
	} {
		response := f.send(step.request, step.peer, "Origin", step.origin)
		if response.Code != step.code || !strings.Contains(response.Body.String(), step.body) {
			t.Errorf("%+v: got %d %s", step, response.Code, response.Body)
		}
	}
}

func TestAnyNameCanBePaused(t *testing.T) {
	f := newFixture(t, admin.Options{})
	for _, name := range []string{"yarn/a b?#%", "yarn/a//b/reset", "yarn/..", "yarn/two\nlines"} {
		workload := f.workload(name)
		if response := f.send("POST "+api+"/"+url.PathEscape(name)+"/pause", local); workload.Status().State != breaker.Paused {
			t.Errorf("%q is not paused after %d %s", name, response.Code, response.Body)
		}
	}
}

func TestToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantNoStart := func(reason string) {
		if _, err := admin.New(admin.Options{TokenFile: file}); err == nil || !strings.Contains(err.Error(), "admin.token_file: ") ||
			!strings.Contains(err.Error(), reason) {
			t.Errorf("error = %v, want one that names the key and says %q", err, reason)
		}
	}
	wantNoStart("no such file")
	write(" \n")
	wantNoStart("is empty")
	write("two\nlines")
	wantNoStart("one line")

	write("first")
	f := newFixture(t, admin.Options{TokenFile: file})
	f.trip("batch/etl")
	const list, pause = "GET " + api, "POST " + api + "/batch/etl/pause"
	for _, step := range []struct {
		file, request, peer string
		headers             []string
		code                int
		body                string
	}{
		{"first\n", list, remote, []string{"Authorization", "Bearer first"}, 200, "OutOfcpu"},
		{"first\n", list, remote, []string{"Authorization", "Basic first"}, 200, `"last_failure":""`},
		{"first\n", pause, remote, nil, 403, "or with the admin token"},
		{"first\n", pause, "127.0.0.6:1000", nil, 403, "or with the admin token"},
		{"first\n", pause, local, []string{"X-Forwarded-For", "192.0.2.1"}, 403, "or with the admin token"},
		{"first\n", pause, remote, []string{"Authorization", "Bearer first", "Sec-Fetch-Site", "cross-site"}, 403, "cross-origin"},
		{"second", pause, remote, []string{"Authorization", "Bearer first"}, 401, "not the admin token"},
		{"second", pause, remote, []string{"Authorization", "bearer second"}, 200, "paused"},
		{"", pause, remote, []string{"Authorization", "Bearer "}, 503, "empty or unreadable"},
		{"", pause, local, []string{"Authorization", "Bearer second"}, 200, "paused"},
	} {
		write(step.file)
		response := f.send(step.request, step.peer, step.headers...)
		if response.Code != step.code || !strings.Contains(response.Body.String(), step.body) {
			t.Errorf("%+v: got %d %s", step, response.Code, response.Body)
		}
	}
}

func TestStrangersSeeNoDetails(t *testing.T) {
	f := newFixture(t, admin.Options{TraceUI: "http://jaeger/", Health: func() admission.Health {
		return admission.Health{Observing: true, ReloadError: "bad key", StateError: "disk full", WatchesUp: 2, WatchesDown: 1}
	}})
	f.trip("batch/etl")
	f.workload("batch/steered").RestoreBan("node-9", time.Now().Add(time.Minute))
	public := []string{"batch/etl", `"at_fault":"node"`, "reload failed", "state file cannot", "1 of 3 watches", "Observe mode"}
	for target, private := range map[string][]string{
		api:     {"OutOfcpu", "bad key", "disk full", "node-7", "node-9", "worker:1"},
		viewURL: {"OutOfcpu", "bad key", "disk full", "node-7", "node-9", `"http://jaeger"`},
	} {
		for _, peer := range []string{local, remote} {
			body := f.send("GET "+target, peer).Body.String()
			for _, text := range slices.Concat(public, private) {
				if want := peer == local || slices.Contains(public, text); strings.Contains(body, text) != want {
					t.Errorf("%s from %s: shows %q = %t, want %t", target, peer, text, !want, want)
				}
			}
		}
	}
}

func TestViewPutsTroubleFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, admin.Options{})
		for i := range 100 {
			f.workload(fmt.Sprintf("a/%02d", i))
		}
		limited := f.workload("x/limited")
		take(limited, limited.Policy().Limiter.Burst+1)
		f.workload("y/paused").Pause()
		f.trip("z/open")
		f.workload("z/steered").RestoreBan("node-9", time.Now().Add(time.Minute))

		for query, want := range map[string]string{
			"":               "3 held, 50 of 104 shown: [{z/open} {y/paused} {x/limited} {z/steered} {a/00}]",
			"?workload=a/1":  "3 held, 0 of 0 shown: []",
			"?workload=a/10": "3 held, 1 of 1 shown: [{a/10}]",
			"?filter=A%2F9":  "3 held, 10 of 10 shown: [{a/90} {a/91} {a/92} {a/93} {a/94}]",
		} {
			var view struct {
				Held, Matching int
				Cards          []struct{ Name string }
			}
			if err := json.NewDecoder(f.send("GET "+viewURL+query, local).Body).Decode(&view); err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprintf("%d held, %d of %d shown: %v", view.Held, len(view.Cards), view.Matching, view.Cards[:min(5, len(view.Cards))])
			if got != want {
				t.Errorf("view%s = %s, want %s", query, got, want)
			}
		}
	})
}

func TestPageFiles(t *testing.T) {
	f := newFixture(t, admin.Options{})
	for path, kind := range map[string]string{"/": "text/html", "/page/main.js": "text/javascript", "/page/style.css": "text/css"} {
		header := f.send("GET http://pod"+path, remote).Header()
		if !strings.HasPrefix(header.Get("Content-Type"), kind) || !strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has the header %v, want %s under a strict policy", path, header, kind)
		}
	}
}

func BenchmarkViewOfAFullTable(b *testing.B) {
	f := newFixture(b, admin.Options{})
	for i := range 10_000 {
		f.workload(fmt.Sprint("batch/", i)).Adopt("")
	}
	for b.Loop() {
		f.send("GET "+viewURL, local)
	}
}
