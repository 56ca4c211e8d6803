package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/browser"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// longOutage opens at the second failure, for 8 to 12 minutes.
const longOutage = `breaker = { failures = 2, cooldown = "10m", max_cooldown = "10m", hold = false, budget = 5 }` + "\n"

// boundPod names its own node, and so cannot be parked.
func boundPod(name string) *corev1.Pod {
	pod := workerPod(name)
	pod.Spec.NodeName = "node-7"
	return pod
}

func createParked(t *testing.T, c *podClient) {
	t.Helper()
	if a := c.create(t.Context(), workerPod("parked")); a.code != http.StatusCreated || a.header.Get(decisionHeader) != "parked" {
		t.Fatalf("answer = %v, want a parked pod", a)
	}
}

// failStarts has a node reject two pods, and one more create refused for that.
func failStarts(t *testing.T, r *rig, message string) {
	t.Helper()
	create := func(n int) answer { return r.create(t.Context(), boundPod(fmt.Sprint("worker-", n))) }
	for _, pod := range []corev1.Pod{create(1).pod(t), create(2).pod(t)} {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: message}
		if _, err := r.ns.Pods().UpdateStatus(t.Context(), &pod, metav1.UpdateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	awaitOutcomes(t, r.proxy.Proxy, soon, 0, 2)
	if a := create(3); a.code != http.StatusTooManyRequests {
		t.Fatalf("answer = %v, want 429", a)
	}
}

// ingress forwards to the admin listener, which takes its callers for remote ones.
func ingress(t *testing.T, r *rig) *httptest.Server {
	t.Helper()
	target, err := url.Parse(r.proxy.AdminURL)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	t.Cleanup(server.Close)
	return server
}

func TestPage(t *testing.T) {
	const markup = `<img src="/planted" onerror="document.title='planted'"><b id="planted">no room</b>`
	tab := browser.Start(t)
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(collector.Close)
	r := newRig(t, longOutage+fmt.Sprintf(`tracing = { endpoint = %q, ui_url = "http://jaeger.invalid/" }`, collector.URL))

	tab.Preload(`{
		const skewed = Date.now() + 86400e3;
		Date = class extends Date { constructor(at = skewed) { super(at) } static now() { return skewed } };
	}`)
	tab.Open(r.proxy.AdminURL)
	tab.Await("No job has asked for a worker yet")

	failStarts(t, r, markup)
	createParked(t, r.podClient)
	for _, text := range []string{
		"1 of 1 workload is held back", r.ns.Name + "/job", "Cooling down", "OutOfcpu", markup, "node-7 ×2",
		"3 of 5 failures left", "Refused (cooling-down)", "1 pod parked", "At fault is its template", "Parked: its workers fail to start",
	} {
		tab.Await(text)
	}
	tab.Want(`document.querySelector("#planted, main img")`, "null")
	tab.Want(`/^Next probe in (7|8|9|10|11|12) min/.test(document.querySelector("[role=timer]").innerText)`, "true")
	tab.Want(`document.querySelector("samp ~ a").href.replace(/[0-9a-f]{32}$/, "ID")`, "http://jaeger.invalid/trace/ID")
	tab.Want(`[...document.querySelectorAll(".series")].map((row) => row.dataset.key + " " + row.querySelector("b").innerText)`,
		"admitted 2,parked 1,refused 1,failed 2")
	tab.Resize(360, 740)
	tab.Want(`document.documentElement.scrollWidth <= innerWidth`, "true")

	// A workload that sorts first overtakes the one in which the reader has focus and a selection.
	tab.Eval(`document.querySelector("[data-action=pause]").focus()`)
	tab.Eval(`getSelection().selectAllChildren(document.querySelector(".cause .detail"))`)
	early := workerPod("early")
	early.Labels["app"] = "early"
	r.create(t.Context(), early).pod(t)
	tab.Await(r.ns.Name + "/early")
	tab.Want(`document.querySelector("article h2").innerText`, r.ns.Name+"/job")
	operate(t, 0, "pause", "--admin", r.proxy.AdminURL, r.ns.Name+"/job")
	operate(t, 0, "pause", "--admin", r.proxy.AdminURL, r.ns.Name+"/early")
	tab.Await("2 of 2 workloads are held back")
	tab.Want(`document.querySelector("article h2").innerText`, r.ns.Name+"/early")
	tab.Want(`document.activeElement.ariaLabel`, "Resume "+r.ns.Name+"/job")
	tab.Want(`getSelection()`, markup)

	tab.Press(`[aria-label="Resume ` + r.ns.Name + `/job"]`)
	tab.Await("Next probe in")
	tab.Press(`[aria-label="Reset ` + r.ns.Name + `/job"]`)
	tab.Await("5 of 5 failures left")
	tab.Await("Released from parking")
	r.mustCreate(t, "after-reset")

	requests := tab.Requests()
	if len(requests) == 0 {
		t.Error("the browser reported no request")
	}
	for _, request := range requests {
		if !strings.HasPrefix(request, r.proxy.AdminURL+"/") || strings.Contains(request, "planted") {
			t.Errorf("the page asked for %s", request)
		}
	}

	// The same page from afar.
	remote := ingress(t, r)
	tab.Open(remote.URL + "/?filter=job")
	tab.Await("Read-only view")
	tab.Want(`/OutOfcpu|no room|node-7|Reset|early/.test(document.body.innerHTML)`, "false")
	tab.Type("#token", "a guess")
	tab.Click("#unlock button")
	tab.Await("that is not the admin token")
	tab.Type("#token", rmproxy.AdminToken)
	tab.Click("#unlock button")
	tab.Await("OutOfcpu")
	tab.Press("[data-action=pause]")
	tab.Await("Stopped until you resume it")
	remote.Close()
	tab.Await("The proxy does not answer")
}

func TestPageOfAFullQuota(t *testing.T) {
	tab := browser.Start(t)
	r := newRig(t, `breaker = { failures = 2, cooldown = "10m" }`)
	r.ns.LimitPods(t, 0)
	awaitQuota := func() bool {
		return r.create(t.Context(), workerPod("over")).code == http.StatusForbidden && r.proxy.Workload(t).State == "open"
	}
	await.For(t, "the quota to open the breaker", soon, awaitQuota)
	impatient, hangUp := context.WithTimeout(t.Context(), time.Second)
	defer hangUp()
	r.create(impatient, workerPod("impatient"))

	tab.Open(r.proxy.AdminURL)
	for _, text := range []string{"Waiting for a dry run to pass", "At fault is its creates", "exceeded quota", "Hung up", "Abandoned: its caller hung up"} {
		tab.Await(text)
	}
	if text := tab.Text(); strings.Contains(text, "Next probe in") || strings.Contains(text, "Refused (") {
		t.Errorf("the page shows a countdown or a refusal:\n%s", text)
	}
}
