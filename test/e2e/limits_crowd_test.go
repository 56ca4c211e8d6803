package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
)

const unpaced = "limiter.rate = 100000.0\nlimiter.burst = 100000\n"

// shortFields are the headers that take the most memory for their size.
func shortFields(size int) string {
	var fields strings.Builder
	for n := int64(0); fields.Len() < size; n++ {
		fields.WriteString(strconv.FormatInt(n, 36) + ":\n")
	}
	return fields.String()
}

func TestLimitsOfUnfinishedHeaders(t *testing.T) {
	for name, fields := range map[string]string{"long": "X-Filler: " + strings.Repeat("x", 63*kib), "short": shortFields(63 * kib)} {
		t.Run(name, func(t *testing.T) {
			count := 5000
			if testing.Short() {
				count = 100
			}
			r := newScriptedRig(t)
			startAsSidecar(t, r.proxy, "")
			r.startBystander(t, true)
			clientTLS := loopback.Cert(t).ClientTLS()
			clientTLS.ServerName = loopback.Host
			addresses := []string{r.address, r.rest, r.proxy.Address(t, "admin")}
			atOnce(count*len(addresses), 16, func(n int) {
				address := addresses[n%len(addresses)]
				conn, err := net.Dial("tcp", address)
				if err != nil {
					t.Error(err)
					return
				}
				t.Cleanup(func() { conn.Close() })
				_ = conn.SetDeadline(time.Now().Add(time.Minute))
				var out io.Writer = conn
				if address == r.address {
					out = tls.Client(conn, clientTLS)
				}
				_, _ = io.WriteString(out, "GET / HTTP/1.1\r\nHost: proxy\r\n"+fields) // The proxy may cut it short.
			})
			awaitLogged(t, r.proxy.Proxy, 2, "too many unfinished headers: closing the connections that have the most")
			r.proxy.Workloads(t)
		})
	}
}

func TestLimitsOfCreatesInProgress(t *testing.T) {
	long(t)
	t.Run("in a sidecar", func(t *testing.T) { fillWithCreates(t, memoryCap, sidecarCreates) })
	t.Run("in 1 GiB", func(t *testing.T) { fillWithCreates(t, 1024*mib, 4096) })
}

func fillWithCreates(t *testing.T, container uint64, limit int) {
	t.Helper()
	const count, workloads = 4096, 10
	r := newScriptedRig(t)
	startInContainer(t, r.proxy, container, "limiter.rate = 100.0\nlimiter.max_wait = '10m'\nbreaker.park = false")
	for w := range workloads {
		r.send(t.Context(), r.http1, scriptedPods, podJSON(fmt.Sprint("w", w), "", "")).pod(t)
		r.proxy.Operate(t, fmt.Sprint("limits/w", w), "pause")
	}
	r.startBystander(t, false)
	waiting := func() (n int) {
		for _, w := range r.proxy.Workloads(t) {
			n += w.Waiting
		}
		return n
	}
	answers := newCensus("201", fmt.Sprintf("at most %d creates", limit))
	var sending sync.WaitGroup
	defer sending.Wait()
	for n := 1; n <= count; n++ {
		body := padded(podJSON(fmt.Sprint("w", n%workloads), fmt.Sprint("p", n), ""), 15*kib)
		sending.Go(func() { answers.add(t, r.send(t.Context(), r.http1, scriptedPods, body)) })
		if n%64 == 0 {
			await.For(t, "each create to wait or be refused", time.Minute, func() bool { return waiting()+answers.sum() == n })
		}
	}
	if got := waiting(); got != limit {
		t.Errorf("%d creates wait, want %d", got, limit)
	}
	wantLimit(t, 429, "creates may be in progress", func() answer { return r.send(t.Context(), r.http1, scriptedPods, podJSON("w0", "", "")) })
	for w := range workloads {
		r.proxy.Operate(t, fmt.Sprint("limits/w", w), "resume")
	}
	if sending.Wait(); answers.counts["201"] != limit {
		t.Errorf("the answers are %v, want a pod for each create that waited", answers.counts)
	}
}

func TestLimitsOfRequestsInProgress(t *testing.T) {
	long(t)
	usual := http.Header{"Authorization": {"Bearer " + strings.Repeat("x", 6*kib)}}
	for name, tt := range map[string]struct {
		http2       bool
		header      http.Header
		count, want int
		refusal     string
	}{
		"connections":   {false, usual, sidecarRequests - 5, sidecarRequests - 5, "none"},
		"streams":       {true, usual, 5000, sidecarRequests, "at most 1536 requests"},
		"large headers": {true, http.Header{"X-Filler": {strings.Repeat("x", 60*kib)}}, 5000, 100, "large headers"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newScriptedRig(t)
			startAsSidecar(t, r.proxy, "")
			client := r.http1
			if tt.http2 {
				client = r.http2
			}
			if tt.want < sidecarRequests { // or else it is one too many
				r.startBystander(t, true)
			}
			watching, stop := context.WithCancel(t.Context())
			defer stop()
			answers := newCensus("200 ", tt.refusal)
			atOnce(tt.count, 8, func(int) {
				response, err := r.begin(watching, client, scriptedPods+"?watch=1", nil, tt.header) //nolint:bodyclose // stop does
				got := answer{err: err}
				if err == nil {
					if got.code = response.StatusCode; got.code != http.StatusOK {
						got.body, _ = io.ReadAll(response.Body)
					}
				}
				answers.add(t, got)
			})
			if t.Logf("measured: %v", answers.counts); answers.counts["200 "] < tt.want {
				t.Errorf("want at least %d watches", tt.want)
			}
			r.proxy.Workloads(t)
			stop()
			await.For(t, "room again", soon, func() bool { return r.send(t.Context(), client, scriptedLease, nil).code == http.StatusOK })
		})
	}
}

func TestLimitsOfAnswers(t *testing.T) {
	const limit = 16 * mib
	start := func(t *testing.T, config string) (*scriptedRig, func(query string, n int) answer) {
		t.Helper()
		r := newScriptedRig(t)
		startAsSidecar(t, r.proxy, unpaced+config)
		r.startBystander(t, true)
		return r, func(query string, n int) answer {
			return r.send(t.Context(), r.http1, scriptedPods+"?"+query, podJSON("job", fmt.Sprint("p", n), ""))
		}
	}
	t.Run("one", func(t *testing.T) {
		_, create := start(t, "")
		if got := create(fmt.Sprint("size=", limit), 0); got.code != http.StatusCreated || got.header.Get("Content-Length") != fmt.Sprint(limit) {
			t.Errorf("answer = %.300v, want 201 with %d bytes", got, limit)
		}
		wantLimit(t, 502, "limited to 16777216 bytes", func() answer { return create(fmt.Sprint("size=", limit+1), 1) })
	})

	for name, tt := range map[string]struct {
		query   string
		count   int
		answers []string
	}{
		"many":          {fmt.Sprint("size=", limit), 40, []string{"201 "}},
		"many packed":   {fmt.Sprint("gzip&size=", limit), 40, []string{"201 "}},
		"more of less":  {fmt.Sprint("size=", mib/2), 1000, []string{"201 "}},
		"many too long": {fmt.Sprint("size=", limit+1), 40, []string{"limited to 16777216 bytes"}},
	} {
		t.Run(name, func(t *testing.T) {
			long(t)
			r, create := start(t, "breaker.failures = 10_000")
			r.api.storedSize.Store(limit) // for the proxy's look-up of a pod whose answer was lost
			answers := newCensus(tt.answers...)
			atOnce(tt.count, tt.count, func(n int) { answers.add(t, create(tt.query, n)) })
			t.Logf("measured: %v", answers.counts)
		})
	}
}

func TestLimitsOfPodsThatAreCostlyToDecode(t *testing.T) {
	long(t)
	const count = 200
	r := newScriptedRig(t)
	startAsSidecar(t, r.proxy, unpaced)
	r.startBystander(t, true)
	answers := newCensus("201 ")
	atOnce(count, count, func(n int) {
		body := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"app":"w%d"}},"spec":{"containers":[%s{}]}}`, n, strings.Repeat("{},", 24_000))
		answers.add(t, r.send(t.Context(), r.http2, scriptedPods, body))
	})
}
