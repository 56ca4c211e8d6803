package overview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/test/memnet"
)

// A fixture is an API server that lists a pod for each handler, and tunnels to them, all in memory.
type fixture struct {
	*Cluster

	mu    sync.Mutex
	calls map[string]int // lists, and the tunnels to each pod
}

func (f *fixture) count(what string, add int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls[what] += add
	return f.calls[what]
}

func newFixture(t *testing.T, proxies map[string]http.HandlerFunc) *fixture {
	t.Helper()
	f := &fixture{calls: map[string]int{}}
	api := memnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}}
		if r.URL.Query().Get("labelSelector") == managers {
			f.count("lists", 1)
			for name := range proxies {
				list.Items = append(list.Items, corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name},
					Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: adminPortName, ContainerPort: 1}}}}},
				})
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list)
	}))
	var err error
	if f.Cluster, err = New(Options{User: &rest.Config{Host: "http://api.invalid", Proxy: http.ProxyURL(nil)}, Timeout: DefaultTimeout}); err != nil {
		t.Fatal(err)
	}
	f.pods.Transport.DialContext = api.Dial
	f.open = func(ctx context.Context, at place) (net.Conn, error) {
		f.count(at.name, 1)
		return memnet.Serve(t, proxies[at.name]).Dial(ctx, "", "")
	}
	t.Cleanup(f.Close)
	return f
}

func answers(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

const oneWorkload = `{"workloads": [{"name": "a/job", "state": "closed"}]}`

func TestNoPodSpoilsTheSurvey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]http.HandlerFunc{
			"good": answers(oneWorkload), "hung": hangs, "other": answers("<html>"), "blank": answers("{}"),
			"moved": http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP,
		})
		began := time.Now()
		survey, err := f.Survey(t.Context())
		if err != nil || len(survey.Workloads) != 1 || time.Since(began) != 3*time.Second {
			t.Errorf("after %v: %+v, %v", time.Since(began), survey, err)
		}
		for _, want := range []string{"a/blank it does not answer like", "a/hung no answer 3s after", "a/moved it answered 307", "a/other it does not answer like"} {
			if !strings.Contains(fmt.Sprint(survey.Unread), want) {
				t.Errorf("unread = %v, want %q among them", survey.Unread, want)
			}
		}
	})
}

func TestASlowClusterIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxies := map[string]http.HandlerFunc{"hung": hangs}
		for i := range 4 {
			proxies[fmt.Sprint("slow-", i)] = func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(time.Duration(10+2*i) * time.Second)
				answers(oneWorkload)(w, r)
			}
		}
		began := time.Now()
		if survey, _ := newFixture(t, proxies).Survey(t.Context()); survey.Proxies != 4 || time.Since(began) != 19*time.Second {
			t.Errorf("after %v: %+v", time.Since(began), survey)
		}
	})
}

func TestAnOpenPageCostsLittleAndAClosedOneNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]http.HandlerFunc{"good": answers(oneWorkload), "hung": hangs})
		_, _ = f.Survey(t.Context())
		for range 100 {
			asked := time.Now()
			if survey, err := f.Latest(t.Context()); err != nil || len(survey.Workloads) != 1 || time.Since(asked) > 0 {
				t.Fatalf("after %v: %+v, %v", time.Since(asked), survey, err)
			}
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		if lists, good, hung := f.count("lists", 0), f.count("good", 0), f.count("hung", 0); lists < 8 || lists > 11 || good != 1 || hung > 11 {
			t.Errorf("%d lists, %d tunnels to the proxy that answers and %d to the other, want about 10, 1 and 10", lists, good, hung)
		}
		if _, _ = f.Latest(t.Context()); f.count("good", 0) != 2 {
			t.Error("a survey of an hour ago passed for the present")
		}
	})
}

func TestASlowReadDoesNotUndoAnOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]http.HandlerFunc{"jm": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				answers(`{"name": "a/job", "state": "paused"}`)(w, r)
				return
			}
			time.Sleep(2 * time.Second)
			answers(oneWorkload)(w, r)
		}})
		_, _ = f.Survey(t.Context())
		time.AfterFunc(time.Second, func() { _, _ = f.Order(t.Context(), "a/jm", "a/job", "pause") })
		if survey, _ := f.Survey(t.Context()); survey.Workloads[0].State != "paused" {
			t.Errorf("survey = %+v", survey)
		}
	})
}

func TestAProxysClockMayBeWrong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fast := time.Now().Add(time.Hour).UTC()
		f := newFixture(t, map[string]http.HandlerFunc{"jm": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", fast.Format(http.TimeFormat))
			fmt.Fprintf(w, `{"workloads": [{"next_probe": %q}]}`, fast.Add(time.Minute).Format(time.RFC3339))
		}})
		if survey, _ := f.Survey(t.Context()); time.Until(survey.Workloads[0].NextProbe) != time.Minute {
			t.Errorf("survey = %+v, want a probe in a minute", survey)
		}
	})
}

func TestThePageNeedsItsSecretAndKnowsWhatWasNotDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]http.HandlerFunc{"gone": http.NotFound, "hung": hangs, "jm": answers(oneWorkload)})
		_, _ = f.Survey(t.Context())
		page := under("SECRET", admin.NewSurveyPage(f))
		const pause = "POST /SECRET/api/v1/workloads/a%2Fjob/pause?pod="
		for request, want := range map[string]int{
			"GET /SECRET/": 200, "GET /SECRET/page/view": 200, "GET /SECRET/page/main.js": 200, "GET /SECRET": 302,
			"GET /": 403, "GET /page/view": 403, "GET /SECRETS/page/view": 403, "POST /api/v1/workloads/a/job/pause?pod=a/jm": 403,
			pause + "a/jm": 200, pause + "a/gone": 409, pause + "a/unlisted": 409, pause + "a/hung": 502,
		} {
			method, target, _ := strings.Cut(request, " ")
			response := httptest.NewRecorder()
			if page.ServeHTTP(response, httptest.NewRequest(method, target, nil)); response.Code != want {
				t.Errorf("%s: %d %s, want %d", request, response.Code, response.Body, want)
			}
		}
		time.Sleep(time.Minute) // for the refresh that the page has begun
		unreachable := newProxy(place{}, func(context.Context, place) (net.Conn, error) { return nil, io.EOF })
		if _, err := unreachable.order(t.Context(), "a/job", "pause"); !errors.Is(err, admin.ErrNotDone) {
			t.Errorf("with no tunnel the error is %v, want one that says that nothing was done", err)
		}
	})
}
