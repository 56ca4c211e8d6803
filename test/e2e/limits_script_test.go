package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// These tests need sizes and numbers that no real server would send or bear, so their servers are scripted.

const (
	// What a sidecar of the default size has room for.
	sidecarRequests, sidecarCreates = 1536, 1258

	scriptedPods  = "/api/v1/namespaces/limits/pods"
	scriptedLease = "/apis/coordination.k8s.io/v1/namespaces/limits/leases/leader"
)

func startAsSidecar(t *testing.T, proxy *rmproxy.Supervised, config string) {
	t.Helper()
	startInContainer(t, proxy, memoryCap, config)
}

// startInContainer gives the binary the heap that a sidecar's supervisor would in a container of that size.
func startInContainer(t *testing.T, proxy *rmproxy.Supervised, size uint64, config string) {
	t.Helper()
	proxy.Configure(t, config)
	proxy.Restart(t, heapIn(size))
	wantWithin(t, proxy.Proxy, size)
}

func heapIn(container uint64) string { return fmt.Sprint("GOMEMLIMIT=", container/4*3) }

// wantWithin fails the test if that supervisor would have killed the proxy.
func wantWithin(t *testing.T, proxy *rmproxy.Proxy, container uint64) {
	t.Helper()
	proxy.CapMemory(t, 2*container) // Go keeps mapped what it has given back.
	t.Cleanup(func() {
		if proxy.Exited() {
			return // which fails the test
		}
		peak := proxy.PeakMemory(t)
		if t.Logf("measured: at most %d MiB resident", peak/mib); peak > container/10*9 {
			t.Errorf("want at most %d MiB", container/10*9/mib)
		}
	})
}

// A scriptedAPI stores nothing. A create's query says how to answer: with a code, or with size bytes, perhaps as gzip.
type scriptedAPI struct {
	// podsOf, if set, says how many running pods a list shows for a label's value.
	podsOf func(workload string) int
	// storedSize, unless it is 0, is that of any pod that is asked for by name.
	storedSize    atomic.Int64
	uids, reviews atomic.Int64
	// A watch with a size sends so many bytes once flooding is closed. flooded counts them.
	flooding chan struct{}
	flooded  atomic.Int64
}

var filler = bytes.Repeat([]byte{'x'}, 16*mib)

func (s *scriptedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", mediaJSON)
	query := r.URL.Query()
	size, _ := strconv.Atoi(query.Get("size"))
	switch isPods := strings.HasSuffix(r.URL.Path, "/pods"); {
	case query.Has("watch"):
		_ = http.NewResponseController(w).Flush()
		if size > 0 {
			s.flood(r.Context(), w, size)
		} else {
			<-r.Context().Done()
		}
	case r.Method == http.MethodPost && isPods:
		var pod metav1.PartialObjectMetadata
		_ = json.NewDecoder(r.Body).Decode(&pod)
		code, _ := strconv.Atoi(query.Get("code"))
		var out io.Writer = w
		if query.Has("gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			defer packer.Close()
			out = packer
		}
		w.WriteHeader(cmp.Or(code, http.StatusCreated))
		s.writePod(out, pod.Name, size)
	case r.Method == http.MethodPost: // an access review, or an Event
		if strings.HasPrefix(r.Header.Get("Authorization"), "Bearer caller") {
			s.reviews.Add(1)
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"status":{"allowed":true}}`)
	case r.URL.Path == scriptedLease:
		fmt.Fprint(w, "{}")
	case strings.Contains(r.URL.Path, "/pods/") && s.storedSize.Load() > 0:
		s.writePod(w, "another", int(s.storedSize.Load()))
	case strings.Contains(r.URL.Path, "/pods/"):
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"PodList","metadata":{"resourceVersion":"1"},"items":[`)
		if workload, ok := strings.CutPrefix(query.Get("labelSelector"), "app="); ok && isPods && s.podsOf != nil {
			for n := range s.podsOf(workload) {
				fmt.Fprintf(w, `%s{"metadata":{"name":"%s-%d","uid":%q,"resourceVersion":"1"},"status":{"phase":"Running"}}`,
					","[:min(n, 1)], workload, n, scriptedUID(workload, n))
			}
		}
		fmt.Fprint(w, "]}")
	}
}

func (s *scriptedAPI) flood(ctx context.Context, w io.Writer, size int) {
	select {
	case <-s.flooding:
	case <-ctx.Done():
	}
	for ; size > 0 && ctx.Err() == nil; size -= 16 * kib {
		n, _ := w.Write(filler[:min(size, 16*kib)])
		s.flooded.Add(int64(n))
	}
}

func scriptedUID(workload string, n int) string { return fmt.Sprintf("%18s%018d", workload, n) }

func (s *scriptedAPI) writePod(w io.Writer, name string, size int) {
	const end = `"]}]}}`
	n, _ := fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"uid":"%d"},"spec":{"containers":[{"args":["`, name, s.uids.Add(1))
	_, _ = w.Write(filler[:max(size-n-len(end), 0)])
	fmt.Fprint(w, end)
}

// A scriptedRig is a proxy that serves TLS, as a sidecar does, before a scriptedAPI.
type scriptedRig struct {
	api           scriptedAPI
	proxy         *rmproxy.Supervised
	address, rest string
	upstream      string
	http1, http2  *http.Client
}

func newScriptedRig(t *testing.T) *scriptedRig {
	t.Helper()
	r, cert := &scriptedRig{address: loopback.Address(), rest: loopback.Address()}, loopback.Cert(t)
	r.api.flooding = make(chan struct{})
	server := httptest.NewUnstartedServer(&r.api)
	server.TLS, server.EnableHTTP2, server.Config.ErrorLog = cert.ServerTLS(), true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	r.upstream = server.URL
	r.proxy = rmproxy.Supervise(t, rmproxy.PlainBinary(t), rmproxy.KubernetesTable(t, r.address, server.URL, "own")+
		fmt.Sprintf("tls_cert = %q\ntls_key = %q\n[yarn]\nrest = [{ listen = %q, upstream = %q }]", cert.CertFile, cert.KeyFile, r.rest, server.URL))
	r.http1 = newPoliteClient(cert.ClientTLS())
	r.http2 = &http.Client{Transport: &http.Transport{TLSClientConfig: cert.ClientTLS(), DisableCompression: true, ForceAttemptHTTP2: true}}
	t.Cleanup(r.http1.CloseIdleConnections)
	t.Cleanup(r.http2.CloseIdleConnections)
	return r
}

// newPoliteClient shakes hands on a few connections at a time. A thousand would take the processor from the bystander.
func newPoliteClient(config *tls.Config) *http.Client {
	turns := make(chan struct{}, 8)
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		turns <- struct{}{}
		defer func() { <-turns }()
		return (&tls.Dialer{Config: config}).DialContext(ctx, network, address)
	}
	return &http.Client{Transport: &http.Transport{DialTLSContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 64}}
}

// begin returns once an answer has begun. With no body the request is a GET.
func (r *scriptedRig) begin(ctx context.Context, client *http.Client, path string, body []byte, header http.Header) (*http.Response, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(ctx, method, "https://"+r.address+path, bytes.NewReader(body))
	if header != nil {
		request.Header = header
	}
	return client.Do(request)
}

func (r *scriptedRig) send(ctx context.Context, client *http.Client, path string, body []byte) answer {
	return r.sendWith(ctx, client, path, body, nil)
}

// sendWith keeps the first 4 KiB of the answer.
func (r *scriptedRig) sendWith(ctx context.Context, client *http.Client, path string, body []byte, header http.Header) answer {
	response, err := r.begin(ctx, client, path, body, header)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	a := answer{code: response.StatusCode, header: response.Header}
	a.body, _ = io.ReadAll(io.LimitReader(response.Body, 4*kib))
	_, a.err = io.Copy(io.Discard, response.Body)
	return a
}

// startBystander has another caller renew a lease five times a second, each time on a new connection.
// With creates it also makes a pod each time.
func (r *scriptedRig) startBystander(t *testing.T, creates bool) {
	t.Helper()
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: loopback.Cert(t).ClientTLS(), DisableKeepAlives: true}}
	keepServed(t, func() error {
		got := r.send(context.WithoutCancel(t.Context()), client, scriptedLease, nil)
		if got.code == http.StatusOK && creates {
			got = r.send(context.WithoutCancel(t.Context()), client, scriptedPods, podJSON("bystander", "", ""))
		}
		if got.code/100 != 2 {
			return fmt.Errorf("%v", got)
		}
		return nil
	})
}

// keepServed repeats a bystander's call until the test ends.
func keepServed(t *testing.T, call func() error) {
	t.Helper()
	var calling sync.WaitGroup
	t.Cleanup(calling.Wait)
	calling.Go(func() {
		var slowest time.Duration
		for done := false; !done; time.Sleep(200 * time.Millisecond) {
			began := time.Now()
			done = t.Context().Err() != nil
			if err := call(); err != nil {
				t.Errorf("the bystander got %v", err)
				return
			}
			slowest = max(slowest, time.Since(began))
		}
		t.Logf("measured: the bystander waited at most %v", slowest.Round(time.Millisecond))
	})
}

// atOnce makes count calls, so many at a time.
func atOnce(count, parallel int, call func(n int)) {
	var next atomic.Int64
	var calling sync.WaitGroup
	for range parallel {
		calling.Go(func() {
			for n := int(next.Add(1)); n <= count; n = int(next.Add(1)) {
				call(n - 1)
			}
		})
	}
	calling.Wait()
}

// A census counts outcomes by the first of its words that each contains.
type census struct {
	words []string

	mu     sync.Mutex
	counts map[string]int
	total  int
}

func newCensus(words ...string) *census { return &census{words: words, counts: map[string]int{}} }

func (c *census) add(t *testing.T, got answer) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total++
	for _, word := range c.words {
		if strings.Contains(got.String(), word) {
			c.counts[word]++
			return
		}
	}
	if c.counts["other"]++; c.counts["other"] == 1 {
		t.Errorf("answer = %.300v, want one of %q", got, c.words)
	}
}

func (c *census) sum() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}
