package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/jaeger"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/relay"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// staysOpen refuses at once from the second failure on, for longer than any test lasts.
const staysOpen = "breaker = { failures = 2, cooldown = '1h', hold = false, budget = 20 }\n"

func tracingTo(collector *jaeger.Jaeger) string {
	return fmt.Sprintf("tracing.endpoint = %q\n", collector.Endpoint)
}

func TestTraceOfAFailedPod(t *testing.T) {
	t.Parallel()
	const request, secret = "POST /api/v1/namespaces/{namespace}/pods", "only-in-the-environment"
	collector, ns := jaeger.Start(t), cluster.NewNamespace(t)
	network := relay.Start(t, ns.URL)
	ownToken := ns.NewAccount(t, "proxy", cluster.ManagerRules)
	r := startRig(t, ns, rmproxy.Kubernetes{Upstream: network.URL, Token: ownToken, Config: staysOpen + tracingTo(collector)})

	passer, _ := inNewTrace(r.podClient)
	openWatch(t, passer)
	dryRun, err := passer.do(t.Context(), http.MethodPost, "?dryRun=All", mediaJSON, []byte("{}"))
	if err != nil {
		t.Fatal(err)
	}
	dryRun.Body.Close()

	release := abandonCreate(t, r, network)
	release()
	resender, resend := inNewTrace(r.podClient)
	resender.mustCreate(t, "worker")

	// The kubelet's message quotes the image, and so its password.
	pod := workerPod("secretive")
	pod.Spec.Containers[0].Image = "ann:" + secret + "@registry.example/worker"
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DB_PASSWORD", Value: secret}}
	creator, create := inNewTrace(r.podClient)
	creator.create(t.Context(), pod).pod(t)
	node := kubelet.Start(t, ns, kubelet.ImagePull).Nodes[0]
	awaitOutcomes(t, r.proxy.Proxy, time.Minute, 0, 2)
	latecomer, refused := inNewTrace(r.podClient)
	wantRefusal(t, latecomer.create(t.Context(), boundPod("late")), "cooling-down")

	spans := finalSpans(t, r.proxy.Proxy, collector, ns.Token, ownToken, secret, "DB_PASSWORD")
	root := onlySpan(t, spans.Under(create), request, "http.response.status_code", "201", "span.kind", "server")
	story := spans.Under(root.Ref)
	admit := onlySpan(t, story, "admit", "rmproxy.decision", "admitted", "rmproxy.workload", ns.Name+"/job")
	call := onlySpan(t, story, "POST", "http.response.status_code", "201", "span.kind", "client")
	fate := onlySpan(t, story, "worker failed", "rmproxy.node", node, "k8s.pod.name", "secretive",
		"error.type", "ImagePullBackOff", "error", "true")
	if !strings.Contains(fate.Tags["rmproxy.cause"], "the registry is unavailable") {
		t.Errorf("cause = %q", fate.Tags["rmproxy.cause"])
	}
	wantEndsInOrder(t, admit, call, root, fate)

	original := onlySpan(t, spans.Under(jaeger.Ref{}), request)
	wantLinks(t, onlySpan(t, spans.Under(resend), request, "rmproxy.decision", "collapsed"), original)
	refusal := onlySpan(t, spans.Under(refused), request, "http.response.status_code", "429")
	wantLinks(t, onlySpan(t, spans.Under(refusal.Ref), "admit", "rmproxy.decision", "cooling-down", "rmproxy.at_fault", "template"),
		spans.Named("worker failed")...)
	if want := 2*4 + 2*2; len(spans) != want {
		t.Errorf("%d spans, want %d: 4 for each start, 2 for the duplicate and the refusal, none for other traffic\n%+v", len(spans), want, spans)
	}
}

func TestTraceOfAParkedPod(t *testing.T) {
	t.Parallel()
	collector := jaeger.Start(t)
	r := newRig(t, staysOpen+tracingTo(collector))
	failStarts(t, r, "no room")
	creator, create := inNewTrace(r.podClient)
	createParked(t, creator)
	kubelet.Start(t, r.ns, kubelet.None)
	r.proxy.Operate(t, r.ns.Name+"/job", "reset")
	awaitOutcomes(t, r.proxy.Proxy, soon, 1, 2)

	spans := finalSpans(t, r.proxy.Proxy, collector)
	fault := []string{"rmproxy.decision", "parked", "rmproxy.at_fault", "template", "rmproxy.at_create", "false"}
	root := onlySpan(t, spans.Under(create), "POST /api/v1/namespaces/{namespace}/pods", fault...)
	story := spans.Under(root.Ref)
	admit := onlySpan(t, story, "admit", fault...)
	wantLinks(t, admit, spans.Named("worker failed")...)
	wantEndsInOrder(t, admit, root, onlySpan(t, story, "parked", "rmproxy.decision", "admitted"), onlySpan(t, story, "worker started"))
}

func TestTraceCollectorOutageCostsNothing(t *testing.T) {
	const (
		// Their spans overfill the batch that is under way and the queue behind it.
		requests = 1500
		// A request that waited for an export would take the exporter's timeout, which is twice this.
		requestLimit  = 5 * time.Second
		shutdownLimit = 3 * time.Second
	)
	collector := jaeger.Start(t)
	for _, step := range []struct {
		name  string
		enter func()
	}{
		{"up", func() {}},
		{"hanging", func() { collector.Signal(syscall.SIGSTOP) }},
		{"down", collector.Kill},
	} {
		step.enter()
		r := newRig(t, "limiter = { rate = '1/h', burst = 1, max_wait = '0s' }\n"+tracingTo(collector))
		openWatch(t, r.podClient)
		r.mustCreate(t, "first")
		times := make([]time.Duration, requests)
		for i := range times {
			begin := time.Now()
			wantRefusal(t, r.create(t.Context(), workerPod("refused")), "rate-limited")
			times[i] = time.Since(begin)
		}
		begin := time.Now()
		r.proxy.Stop(t)
		shutdown := time.Since(begin)

		slices.Sort(times)
		t.Logf("measured: Jaeger %s: median request %v, slowest %v, shutdown %v", step.name,
			times[requests/2].Round(10*time.Microsecond), times[requests-1].Round(time.Millisecond), shutdown.Round(time.Millisecond))
		if times[requests-1] > requestLimit || shutdown > shutdownLimit {
			t.Errorf("Jaeger %s: want requests within %v and the shutdown within %v", step.name, requestLimit, shutdownLimit)
		}
		// The exporter tries again for 30 s, so it may still be at it when the proxy stops.
		outages, unsent := r.proxy.Logged("cannot export traces"), r.proxy.Logged("the last spans were not sent")
		if outages > 1 || step.name != "up" && outages+unsent == 0 {
			t.Errorf("Jaeger %s: the outage is logged %d times, and the loss of the last spans %d", step.name, outages, unsent)
		}
	}
}

// traceparent is a transport that sends each request as a child of one span.
type traceparent struct {
	jaeger.Ref
	next http.RoundTripper
}

func (p traceparent) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Traceparent", "00-"+p.TraceID+"-"+p.SpanID+"-01")
	return p.next.RoundTrip(r)
}

// inNewTrace returns a client whose requests continue a trace, and their parent in it.
func inNewTrace(c *podClient) (*podClient, jaeger.Ref) {
	var id [24]byte
	rand.Read(id[:])
	parent := jaeger.Ref{TraceID: hex.EncodeToString(id[:16]), SpanID: hex.EncodeToString(id[16:])}
	return &podClient{url: c.url, token: c.token, http: &http.Client{Transport: traceparent{parent, c.http.Transport}}}, parent
}

// spanTags are all that a span may carry, by name or by prefix.
var spanTags = []string{
	"rmproxy.", "otel.", "span.kind", "error", "http.request.method", "http.response.status_code", "http.route", "url.scheme", "url.path",
	"server.", "k8s.namespace.name", "k8s.pod.name", "k8s.pod.uid", "rpc.", "container.id", "host.name",
}

// finalSpans stops the proxy and returns all that it traced, which must hold none of the secrets.
func finalSpans(t *testing.T, proxy *rmproxy.Proxy, collector *jaeger.Jaeger, secrets ...string) jaeger.Spans {
	t.Helper()
	// A shutdown gives its last spans only a second, which a busy machine can overrun.
	var seen int
	await.For(t, "the spans to stop coming", 2*time.Minute, func() bool {
		time.Sleep(7 * time.Second) // a batch goes every 5 s
		before := seen
		spans, _ := collector.Spans(t, "rmproxy")
		seen = len(spans)
		return seen > 0 && seen == before
	})
	proxy.Stop(t)
	spans, raw := collector.Spans(t, "rmproxy")
	for _, secret := range secrets {
		if strings.Contains(raw, secret) {
			t.Errorf("Jaeger holds %.20q", secret)
		}
	}
	for _, span := range spans {
		for tag := range span.Tags {
			if !slices.ContainsFunc(spanTags, func(known string) bool { return strings.HasPrefix(tag, known) }) {
				t.Errorf("span %q has the unexpected tag %s", span.Name, tag)
			}
		}
	}
	return spans
}

// onlySpan returns the one span of this name, which must have the tags, given as keys and values.
func onlySpan(t *testing.T, spans jaeger.Spans, name string, tags ...string) jaeger.Span {
	t.Helper()
	named := spans.Named(name)
	if len(named) != 1 {
		t.Fatalf("%d spans named %q, want one: %+v", len(named), name, spans)
	}
	for tag := range slices.Chunk(tags, 2) {
		if named[0].Tags[tag[0]] != tag[1] {
			t.Errorf("span %q has the tags %v, want %s=%s", name, named[0].Tags, tag[0], tag[1])
		}
	}
	return named[0]
}

func wantLinks(t *testing.T, from jaeger.Span, to ...jaeger.Span) {
	t.Helper()
	if len(from.Links) != len(to) || slices.ContainsFunc(to, func(s jaeger.Span) bool { return !slices.Contains(from.Links, s.Ref) }) {
		t.Errorf("span %q links to %v, want %+v", from.Name, from.Links, to)
	}
}

func wantEndsInOrder(t *testing.T, spans ...jaeger.Span) {
	t.Helper()
	const precision = 1000 // microseconds, as starts and durations are rounded apart
	for i, later := range spans[1:] {
		if earlier := spans[i]; later.Start+later.Duration+precision < earlier.Start+earlier.Duration {
			t.Errorf("span %q ends before %q", later.Name, earlier.Name)
		}
	}
}

func wantRefusal(t *testing.T, got answer, decision string) {
	t.Helper()
	if got.code != http.StatusTooManyRequests || got.header.Get(decisionHeader) != decision {
		t.Fatalf("answer = %v, want 429 %s", got, decision)
	}
}
