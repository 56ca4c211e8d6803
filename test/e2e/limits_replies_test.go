package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

const mesosEventLimit, mesosAgents = 32 * mib, 20_000

// A mesosDialect is the little of an encoding that a scripted master needs.
type mesosDialect struct {
	mediaType  string
	subscribed func(id string) []byte
	// offers has one from each agent, and is nearly of the largest size.
	offers func() []byte
}

func mesosID(value string) wire.Message { return wire.Message{}.Append(1, []byte(value)) }

var mesosDialects = map[string]mesosDialect{
	"JSON": {
		mediaJSON,
		func(id string) []byte { return fmt.Appendf(nil, `{"subscribed":{"framework_id":{"value":%q}}}`, id) },
		func() []byte {
			event := []byte(`{"offers":{"offers":[`)
			for n := range mesosAgents {
				event = fmt.Appendf(event, `%s{"id":{"value":"%042d"},"agent_id":{"value":"%042[2]d"},"hostname":"agent-%[2]d.invalid","resources":"%s"}`,
					","[:min(n, 1)], n, filler[:mesosEventLimit/mesosAgents-190])
			}
			return padded(append(event, "]}}"...), mesosEventLimit)
		},
	},
	"protobuf": {
		"application/x-protobuf",
		func(id string) []byte { return wire.Message{}.Append(2, wire.Message{}.Append(1, mesosID(id))) },
		func() []byte {
			var offers wire.Message
			for n := range mesosAgents {
				id := mesosID(fmt.Sprintf("%042d", n))
				offers = offers.Append(1, wire.Message{}.Append(1, id).Append(3, id).Append(4, fmt.Appendf(nil, "agent-%d.invalid", n)).
					Append(5, filler[:mesosEventLimit/mesosAgents-120]))
			}
			return wire.Message{}.Append(3, offers)
		},
	},
}

// subscribeToMesos returns a function that reads past the next event, and gives its size.
func subscribeToMesos(t *testing.T, address, query string) (next func() (int, error)) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/api/v1/scheduler?"+query, strings.NewReader("{}"))
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // the test's end does
	if err != nil {
		return func() (int, error) { return 0, err }
	}
	events := bufio.NewReader(response.Body)
	return func() (size int, err error) {
		if _, err = fmt.Fscanln(events, &size); err != nil {
			return 0, err
		}
		return events.Discard(size)
	}
}

func TestLimitsOfMesosEvents(t *testing.T) {
	long(t)
	const frameworks, rounds = 8, 3
	for name, dialect := range mesosDialects {
		t.Run(name, func(t *testing.T) {
			var streams, declines atomic.Int64
			offers := dialect.offers()
			master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, _ = io.Copy(io.Discard, r.Body); r.Header.Get("Mesos-Stream-Id") != "" {
					declines.Add(1)
					w.WriteHeader(http.StatusAccepted)
					return
				}
				id := fmt.Sprint(streams.Add(1))
				w.Header().Set("Mesos-Stream-Id", id)
				w.Header().Set("Content-Type", dialect.mediaType)
				fmt.Fprintf(w, "%d\n%s", len(dialect.subscribed(id)), dialect.subscribed(id))
				for n := 0; n < rounds && r.URL.Query().Has("offers"); n++ {
					fmt.Fprintln(w, len(offers))
					_, _ = w.Write(offers)
				}
				if r.URL.Query().Has("more") {
					fmt.Fprintln(w, mesosEventLimit+1)
				}
			}))
			t.Cleanup(master.Close)
			address := loopback.Address()
			proxy := rmproxy.Supervise(t, rmproxy.PlainBinary(t), mesosTable(address, master.Listener.Addr().String()))
			// The cap has the proxy take a tenth of the offers out of an event, which costs it a copy.
			startAsSidecar(t, proxy, fmt.Sprint("limiter.max_starting = ", mesosAgents/10*9))
			keepServed(t, func() error {
				response, err := http.Post("http://"+address+"/api/v1/scheduler", mediaJSON, strings.NewReader("{}"))
				if err == nil {
					defer response.Body.Close()
					_, err = io.ReadAll(response.Body)
				}
				return err
			})

			var large atomic.Int64
			atOnce(frameworks, frameworks, func(int) {
				next := subscribeToMesos(t, address, "offers")
				for size, err := next(); err == nil; size, err = next() {
					if size > mesosEventLimit/10*8 {
						large.Add(1)
					}
				}
			})
			if t.Logf("measured: %d events of %d bytes, %d of them sifted", large.Load(), len(offers), declines.Load()); large.Load() < frameworks || declines.Load() < frameworks {
				t.Errorf("want at least %d of each", frameworks)
			}
			subscribeToMesos(t, address, "more")
			await.For(t, "the log to name the limit", soon, func() bool { return strings.Contains(proxy.Log(), "past the limit of 32 MiB") })
		})
	}
}

// Each caller is new, so that the proxy asks about it, and each application is polled.
func TestLimitsOfYARNReplies(t *testing.T) {
	long(t)
	const limit, applications = 4 * mib, 200
	reply := fmt.Appendf(nil, `{"app":{"state":"FAILED","finalStatus":"FAILED","diagnostics":"%s"}}`, bytes.Repeat([]byte("x "), limit/2-50))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodPost {
			w.WriteHeader(http.StatusAccepted)
		} else if !strings.HasSuffix(r.URL.Path, "/info") {
			_, _ = w.Write(reply)
		}
	}))
	t.Cleanup(server.Close)
	address := loopback.Address()
	proxy := rmproxy.Supervise(t, rmproxy.PlainBinary(t), fmt.Sprintf("[yarn]\nrest = [{ listen = %q, upstream = %q }]", address, server.URL))
	startAsSidecar(t, proxy, unpaced+"breaker.failures = 10_000")
	keepServed(t, func() error {
		response, err := http.Get("http://" + address + "/ws/v1/cluster/info")
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
	r := &restRig{t: t, url: "http://" + address}
	atOnce(applications, applications, func(n int) {
		r.want(202, "POST", fmt.Sprint(restApps, "?user.name=u", n), restJSON(fmt.Sprintf("application_1_%04d", n+1), "large", "true"))
	})
	await.For(t, "each failure to be counted", 2*time.Minute, func() bool {
		failed := 0
		for _, w := range proxy.Workloads(t) {
			failed += w.Failed
		}
		return failed == applications
	})
}
