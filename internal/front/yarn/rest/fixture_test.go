package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const (
	rm1, rm2 = "rm1.invalid:8088", "rm2.invalid:8088"
	asAnn    = "?user.name=ann"
	session  = `hadoop.auth="u=ann&t=kerberos&s=c2lnbmVk"`
	// strict opens the breaker at the second failure, and refuses at once.
	strict = "[breaker]\nfailures = 2\n[limiter]\nmax_wait = \"0s\"\n"
)

// setup is how a fixture differs from the usual one.
type setup struct {
	toml                       string
	exposed, kerberos, standby bool
}

// A fixture is the whole proxy between a client and imitated ResourceManagers, on a fake clock.
type fixture struct {
	setup
	t         *testing.T
	servers   map[string]*memnet.Server
	core      *admission.Core
	listeners []*http.Transport // one for each ResourceManager
	client    *http.Client
	spans     tracetest.SpanRecorder

	mu      sync.Mutex
	fault   fault
	apps    map[string]report
	workers int      // of the service
	seen    []string // "METHOD HOST URI AUTHORIZATION"
	lastID  int
	log     strings.Builder
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

// A fault may take a request over from the ResourceManager, and then returns true.
type fault func(http.ResponseWriter, *http.Request) bool

func inBubble(t *testing.T, s setup, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse("test.toml", []byte(s.toml))
		if err != nil {
			t.Fatal(err)
		}
		f := &fixture{setup: s, t: t, apps: map[string]report{}}
		log := slog.New(slog.NewTextHandler(f, nil))
		f.core = admission.New(cfg.Policy, log)
		f.core.SetTracer(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(&f.spans)).Tracer(""))
		f.servers = map[string]*memnet.Server{rm1: memnet.Serve(t, f), rm2: memnet.Serve(t, f)}
		peers := []*url.URL{{Scheme: "http", Host: rm1}}
		if s.standby {
			peers = append(peers, &url.URL{Scheme: "http", Host: rm2})
		}
		register := NewRegister()
		for _, upstream := range peers {
			front := New(Options{Upstream: upstream, Peers: peers, Register: register, Core: f.core, Exposed: s.exposed, Log: log})
			defer front.Close()
			front.cluster.transport.Proxy, front.cluster.transport.DialContext, front.cluster.lookup = nil, f.dial, resolve
			handler, err := proxy.New(front.ProxyConfig())
			if err != nil {
				t.Fatal(err)
			}
			f.listeners = append(f.listeners, memnet.Serve(t, handler).Transport())
		}
		f.client = &http.Client{
			Transport:     f.listeners[0],
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		test(f)
	})
}

func (f *fixture) dial(ctx context.Context, network, address string) (net.Conn, error) {
	server, ok := f.servers[address]
	if !ok {
		f.t.Errorf("the proxy dialled %s", address)
		return nil, errors.New("no such host")
	}
	conn, err := server.Dial(ctx, network, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Err: err}
	}
	return conn, nil
}

// resolve gives the same address to names with the same first label.
func resolve(_ context.Context, host string) ([]string, error) {
	label, _, _ := strings.Cut(host, ".")
	return []string{label}, nil
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	fault := f.fault
	f.seen = append(f.seen, strings.Join([]string{r.Method, r.Host, r.RequestURI, r.Header.Get("Authorization")}, " "))
	f.mu.Unlock()
	if f.kerberos && r.Header.Get("Cookie") != session {
		if r.Header.Get("Authorization") != "Negotiate good" {
			w.Header().Set("WWW-Authenticate", "Negotiate")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Set-Cookie", session+"; Path=/; HttpOnly")
	}
	if fault == nil || !fault(w, r) {
		f.serveAPI(w, r)
	}
}

func (f *fixture) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch id := applicationID.FindString(r.URL.Path + string(body)); {
	case r.Method == http.MethodPost && r.URL.Path == appsPath:
		if _, ok := f.apps[id]; !ok {
			f.apps[id] = report{State: "ACCEPTED"}
		}
		w.Header().Set("Location", "http://"+r.Host+appsPath+"/"+id)
		w.WriteHeader(http.StatusAccepted)
	case r.Method == http.MethodPost && r.URL.Path == servicesPath, strings.Contains(string(body), "STARTED"):
		f.lastID++
		f.apps[idOf(f.lastID)] = report{State: "ACCEPTED"}
		w.WriteHeader(map[string]int{http.MethodPost: http.StatusAccepted, http.MethodPut: http.StatusOK}[r.Method])
		fmt.Fprintf(w, `{"diagnostics":"Application ID: %s","state":"ACCEPTED"}`, idOf(f.lastID))
	case r.Method == http.MethodGet && id != "":
		if _, ok := f.apps[id]; !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(map[string]report{"app": f.apps[id]})
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `{"components":[{"name":"worker","number_of_containers":%d}]}`, f.workers)
	default:
		_, _ = w.Write(body)
	}
}

func (f *fixture) setFault(fault fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

func on(method string, handle http.HandlerFunc) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == method {
			handle(w, r)
		}
		return r.Method == method
	}
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func (f *fixture) slowly(w http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Second)
	f.serveAPI(w, r)
}

func (f *fixture) losingReply(_ http.ResponseWriter, r *http.Request) {
	f.serveAPI(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// requests counts those at the upstreams that hold the text.
func (f *fixture) requests(text string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.seen {
		if strings.Contains(request, text) {
			n++
		}
	}
	return n
}

type reply struct {
	code           int // 0 if the caller left
	decision, body string
	header         http.Header
}

// try sends a request with the given names and values of headers.
func (f *fixture) try(ctx context.Context, method, target, body string, header ...string) reply {
	request, _ := http.NewRequestWithContext(ctx, method, "http://proxy.invalid"+target, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := f.client.Do(request)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header.Get(proxy.DecisionHeader), string(text), response.Header}
}

func (f *fixture) send(code int, method, target, body string, header ...string) reply {
	f.t.Helper()
	got := f.try(f.t.Context(), method, target, body, header...)
	if got.code != code {
		f.t.Fatalf("%s %s %.80s: got %+v, want %d", method, target, body, got, code)
	}
	return got
}

func idOf(n int) string { return fmt.Sprintf("application_1700000000000_%04d", n) }

func etl(n int) string {
	return fmt.Sprintf(`{"application-id":%q,"application-name":"etl",
		"am-container-spec":{"environment":{"entry":[{"key":"PASSWORD","value":"open-sesame"}]}}}`, idOf(n))
}

func (f *fixture) submit(n, code int) reply {
	f.t.Helper()
	return f.send(code, http.MethodPost, appsPath+asAnn, etl(n))
}

// become changes an application, and waits until a poll must have shown it.
func (f *fixture) become(n int, r report) {
	f.mu.Lock()
	f.apps[idOf(n)] = r
	f.mu.Unlock()
	pass(2 * time.Second)
}

var (
	running = report{State: "RUNNING", FinalStatus: "UNDEFINED"}
	failed  = report{State: "FAILED", FinalStatus: "FAILED", Diagnostics: "AM Container exited with  exitCode: 1\nopen-sesame"}
)

// pause makes the workload refuse every create.
func (f *fixture) pause() {
	f.t.Helper()
	workload, err := f.core.Workload("yarn/etl", admission.Generic)
	if err != nil {
		f.t.Fatal(err)
	}
	workload.Pause()
}

func (f *fixture) want(state breaker.State, admitted, starting, started, failed int) admission.Status {
	f.t.Helper()
	synctest.Wait()
	all := f.core.Statuses()
	if len(all) != 1 || all[0].Name != "yarn/etl" || all[0].State != state || all[0].Admitted != admitted ||
		all[0].Starting != starting || all[0].Started != started || all[0].Failed != failed {
		f.t.Fatalf("workloads are %+v, want yarn/etl %s with %d admitted, %d starting, %d started, %d failed",
			all, state, admitted, starting, started, failed)
	}
	return all[0]
}

func (f *fixture) wantRequests(text string, want int) {
	f.t.Helper()
	if got := f.requests(text); got != want {
		f.t.Errorf("%d requests with %q reached an upstream, want %d", got, text, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
