package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/browser"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// pageRig has the workloads job, which is cooling down, and job-1 to job-6, which are not.
type pageRig struct {
	*rig
	tab *browser.Tab
	// url leads to the admin listener through meddle, which may hold a request or answer it.
	url    string
	meddle atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func newPageRig(t *testing.T) *pageRig {
	t.Helper()
	r := &pageRig{rig: newRig(t, longOutage), tab: browser.Start(t)}
	failStarts(t, r.rig, "no room"+strings.Repeat(", and more", 1000)+"\nCaused by: the root of it")
	for i := 1; i <= 6; i++ {
		pod := workerPod(fmt.Sprint("healthy-", i))
		pod.Labels["app"] = fmt.Sprint("job-", i)
		r.create(t.Context(), pod).pod(t)
	}
	forward := ingress(t, r.rig).Config.Handler
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if meddle := r.meddle.Load(); meddle == nil || !(*meddle)(w, request) {
			request.Header["X-Forwarded-For"] = nil // so that the reader counts as local
			forward.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *pageRig) button(label, job string) string {
	return fmt.Sprintf(`[aria-label="%s %s/%s"]`, label, r.ns.Name, job)
}

func (r *pageRig) awaitButton(t *testing.T, label, job string) {
	t.Helper()
	await.For(t, label+" for "+job, soon, func() bool { return r.tab.Eval("!!document.querySelector('"+r.button(label, job)+"')") == "true" })
}

// wantOrders waits for late ones, and checks all that the page has sent since the given number of requests.
func (r *pageRig) wantOrders(t *testing.T, since int, want string) {
	t.Helper()
	time.Sleep(time.Second)
	var got []string
	for _, request := range r.tab.Requests()[since:] {
		if _, order, ok := strings.Cut(request, "/workloads/"+r.ns.Name+"%2F"); ok {
			got = append(got, order)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the page ordered %q, want %q", got, want)
	}
}

func TestPageDoesWhatItsReaderMeant(t *testing.T) {
	r := newPageRig(t)
	tab, name := r.tab, func(job string) string { return r.ns.Name + "/" + job }
	step := func(title string, paused []string, run func(since int)) {
		t.Log(title)
		for _, job := range paused {
			r.proxy.Operate(t, name(job), "pause")
		}
		tab.Open(r.url)
		tab.Await("held back")
		run(len(tab.Requests()))
		r.meddle.Store(nil)
		for _, w := range r.proxy.Workloads(t) {
			r.proxy.Operate(t, w.Name, "resume")
		}
	}
	tab.Resize(1100, 700)

	step("a double click", nil, func(since int) {
		at := tab.Aim(r.button("Pause", "job-1"))
		tab.ClickAt(at, 1)
		r.awaitButton(t, "Resume", "job-1")
		tab.ClickAt(at, 2)
		r.wantOrders(t, since, "job-1/pause")
	})

	step("selected text", nil, func(int) {
		tab.Eval(`getSelection().selectAllChildren(document.body)`)
		r.proxy.Operate(t, name("job"), "pause")
		r.awaitButton(t, "Resume", "job")
		tab.Want(`[...document.querySelector("article").querySelectorAll(".state, .next strong, button")].map((e) => e.innerText)`,
			"Paused,Reset,Resume,Stopped until you resume it")
		tab.Want(`document.querySelector("article").innerText.includes("after a resume it will be cooling down")`, "true")
	})

	step("the keyboard's focus", []string{"job-6"}, func(since int) {
		tab.Key(input.Tab)
		tab.Eval("document.querySelector('" + r.button("Resume", "job-6") + "').focus()")
		tab.Key(input.Enter)
		r.awaitButton(t, "Pause", "job-6")
		tab.Want(`document.querySelectorAll("h2")[6].innerText`, name("job-6"))
		tab.Want(`(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.activeElement.getBoundingClientRect())`, "true")
		tab.Want(`document.activeElement.ariaLabel`, "Pause "+name("job-6"))
		r.wantOrders(t, since, "job-6/resume")
	})

	step("a link to one workload", nil, func(int) {
		tab.Open(r.url + "/?workload=" + name("job"))
		tab.Await("Began to cool down")
		tab.Want(`/^no room.* \[\.\.\.\] .*\nCaused by: the root of it$/.test(document.querySelector(".cause .detail").innerText)`, "true")
		tab.Want(`[...document.querySelectorAll("article h2")].map((e) => e.innerText)`, name("job"))
		tab.Click("#all")
		tab.Await(name("job-6"))
		tab.Click(`[aria-label="` + name("job-2") + `"] h2 a`)
		tab.Await("All workloads")
		tab.Want(`document.querySelectorAll("article").length + " " + new URLSearchParams(location.search).get("workload")`, "1 "+name("job-2"))
	})

	step("a slow order and a lost answer", nil, func(int) {
		r.meddle.Store(new(func(_ http.ResponseWriter, request *http.Request) bool {
			if request.Method == http.MethodPost {
				time.Sleep(6 * time.Second)
			}
			return false
		}))
		tab.Press(r.button("Pause", "job-1"))
		tab.Await("Waiting for the answer to the pause")
		tab.Await("after pause: paused")
		r.meddle.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
			if request.Method == http.MethodPost {
				r.proxy.Operate(t, name("job-1"), "resume")
				w.WriteHeader(http.StatusGatewayTimeout)
			}
			return request.Method == http.MethodPost
		}))
		tab.Press(r.button("Resume", "job-1"))
		tab.Await("may have taken effect")
		r.awaitButton(t, "Pause", "job-1")
	})

	step("no answer", nil, func(int) {
		r.meddle.Store(new(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }))
		tab.Await("The proxy does not answer")
		tab.Eval(`scrollTo(0, 500)`)
		tab.Want(`scrollY > 0 && document.querySelector(".banner.warning").getBoundingClientRect().top >= 0`, "true")
		tab.Want(`document.body.innerText.includes("Next probe in")`, "false")
	})

	tab.UseTouch()
	tab.Resize(390, 800)
	step("a double tap", []string{"job-6"}, func(since int) {
		at := tab.Aim(r.button("Resume", "job-6"))
		tab.TapAt(at)
		r.awaitButton(t, "Pause", "job-6")
		tab.TapAt(at)
		r.wantOrders(t, since, "job-6/resume")
	})

	step("a list that moves by itself", nil, func(since int) {
		// The tap comes in the moment in which another workload has taken the place.
		tab.Eval(`new MutationObserver((_, observer) => {
			if (!document.querySelector("[data-action=resume]")) return;
			observer.disconnect();
			document.querySelector("[data-action=resume]").dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
		}).observe(document.body, {subtree: true, attributes: true})`)
		r.proxy.Operate(t, name("job-6"), "pause")
		tab.Await("nothing was done")
		r.wantOrders(t, since, "")
	})
}

func TestPageTellsTheStoryOfAnOutage(t *testing.T) {
	long(t)
	t.Parallel()
	tab := browser.Start(t)
	demo := process.StartFor(t, process.Spec{Name: "demo", Dir: t.TempDir(), Args: []string{rmproxy.Binary(t), "demo", "--serve", "--listen=127.0.0.1:0"}})
	address := regexp.MustCompile(`Status page: +(\S+)/\n`)
	await.For(t, "the page's address", soon, func() bool { return address.MatchString(demo.Log()) })
	proxy := &rmproxy.Proxy{Process: demo, AdminURL: address.FindStringSubmatch(demo.Log())[1]}
	awaitText := func(pattern string) {
		t.Helper()
		if !await.Within(2*time.Minute, func() bool { return regexp.MustCompile(pattern).MatchString(tab.Text()) }) {
			t.Fatalf("the page never matched %s; it shows:\n%s", pattern, tab.Text())
		}
	}
	const clock, zone = `\d\d:\d\d:\d\d`, ` GMT\+5:30`
	tab.SetZone("Asia/Kolkata")
	tab.Resize(1100, 700)

	tab.Open(proxy.AdminURL + "/?workload=simulated/clickstream")
	awaitText(`(?s)Held since ` + clock + zone + `.*Failing nodes.*` + clock + ` – ` + clock + zone + `\s+Probe failed[^\n]*\s+×2`)
	tab.Open(proxy.AdminURL)
	awaitText(`(?s)Budget spent.*Next probe in`)
	tab.Click(`[aria-label="simulated/clickstream"] summary`)
	tab.Picture("status-page")

	proxy.Operate(t, "simulated/nightly-etl", "pause")
	awaitText(`(?s)Paused, budget spent.*Stopped until you reset and resume it`)
	tab.Resize(390, 800)
	tab.Picture("phone")
	tab.Resize(1100, 700)

	proxy.Operate(t, "simulated/clickstream", "pause")
	proxy.Operate(t, "simulated/clickstream", "resume")
	tab.Open(proxy.AdminURL + "/?workload=simulated/clickstream")
	awaitText(`(?s)History\n.*Recovered.*Resumed.*Paused by an operator.*Probe failed.*Began to cool down.*Decisions`)
	tab.Want(`/Failing nodes|Held since/.test(document.body.innerText)`, "false")
	tab.Picture("story")
	if healthy := proxy.WorkloadNamed(t, "simulated/thumbnails"); healthy.Started == 0 || healthy.Failed > 0 {
		t.Errorf("the healthy job is %+v", healthy)
	}
}
