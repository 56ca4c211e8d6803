package mesos

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const workloadOfRig = "mesos/drun-f-1"

// A rig is a front between a test, which plays the framework, and scripted masters. Of those, "leader"
// takes calls, "standby" redirects to it, "electing" knows no leader, "frozen" never answers, and "down" cannot be dialled.
type rig struct {
	t      *testing.T
	codec  codec
	core   *admission.Core
	front  *Front
	client *http.Client
	frames chan []byte // from the master
	events chan scheduler.Event
	hangUp context.CancelFunc
	tasks  int
	// heartbeat is the interval that the master announces. It sends none.
	heartbeat *float64

	mu     sync.Mutex
	calls  []scheduler.Call // that the leader has taken
	status int              // of its answers to them
	delay  time.Duration    // of the next
}

func eachRig(t *testing.T, toml string, test func(*rig)) {
	t.Helper()
	for _, c := range codecs {
		t.Run(fmt.Sprintf("%T", c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, c, toml, "leader")
				r.subscribe()
				test(r)
			})
		})
	}
}

func newRig(t *testing.T, c codec, toml string, masters ...string) *rig {
	t.Helper()
	cfg, err := config.Parse("test.toml", []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	r := &rig{t: t, codec: c, core: admission.New(cfg.Policy, log), frames: make(chan []byte), status: http.StatusAccepted}
	r.core.SetObserving(cfg.Mode == config.Observe)
	upstream := memnet.Serve(t, r)
	options := Options{Core: r.core, Steering: cfg.Mesos.Steering, Log: log, Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == "down:80" {
				return nil, &net.OpError{Op: "dial", Err: io.ErrClosedPipe}
			}
			return upstream.Dial(ctx, network, address)
		},
	}}
	for _, master := range masters {
		options.Masters = append(options.Masters, &url.URL{Scheme: "http", Host: master})
	}
	r.front = New(options)
	t.Cleanup(r.front.Close)
	handler, err := proxy.New(r.front.ProxyConfig())
	if err != nil {
		t.Fatal(err)
	}
	r.client = &http.Client{
		Transport:     memnet.Serve(t, handler).Transport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	switch {
	case request.URL.Path == "/redirect":
		w.Header().Set("Location", "//leader")
		w.WriteHeader(http.StatusTemporaryRedirect)
	case request.Host == "standby":
		w.Header().Set("Location", "//leader"+request.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	case request.URL.Path == "/broken":
		panic(http.ErrAbortHandler)
	case request.Host == "frozen":
		<-request.Context().Done()
	case request.Host == "electing":
		w.WriteHeader(http.StatusServiceUnavailable)
	case request.Header.Get("Authorization") != "Basic owner":
		w.WriteHeader(http.StatusUnauthorized)
	case request.Header.Get(streamHeader) != "":
		var c scheduler.Call
		decode(r.t, codecOf(request.Header), body, &c)
		r.mu.Lock()
		status, delay := r.status, r.delay
		r.calls, r.delay = append(r.calls, c), 0
		r.mu.Unlock()
		time.Sleep(delay)
		w.WriteHeader(status)
	default:
		w.Header().Set(streamHeader, "stream")
		w.Header().Set("Content-Type", r.codec.mediaType())
		r.mu.Lock()
		frames := r.frames
		r.mu.Unlock()
		for {
			_ = http.NewResponseController(w).Flush()
			select {
			case data := <-frames:
				_, _ = w.Write(data)
			case <-request.Context().Done():
				return
			}
		}
	}
}

func (r *rig) post(ctx context.Context, c *scheduler.Call, credentials string) *http.Response {
	r.t.Helper()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://proxy/api/v1/scheduler", bytes.NewReader(encode(r.codec, c)))
	request.Header = http.Header{"Content-Type": {r.codec.mediaType()}, "Authorization": {"Basic " + credentials}}
	if c.Type != scheduler.Call_SUBSCRIBE {
		request.Header.Set(streamHeader, "stream")
	}
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	return response
}

func (r *rig) callAs(credentials string, c *scheduler.Call) int {
	r.t.Helper()
	response := r.post(r.t.Context(), c, credentials)
	_ = response.Body.Close()
	return response.StatusCode
}

func (r *rig) call(c *scheduler.Call) int { return r.callAs("owner", c) }

func subscribeCall() *scheduler.Call {
	return calls.Subscribe(&v1.FrameworkInfo{Name: "[drun] --password=s3cr3t", FailoverTimeout: new(100.0)})
}

func (r *rig) subscribe() {
	r.t.Helper()
	ctx, hangUp := context.WithCancel(r.t.Context())
	response, events := r.post(ctx, subscribeCall(), "owner"), make(chan scheduler.Event, 1000) //nolint:bodyclose // its reader does
	if r.events, r.hangUp = events, hangUp; response.StatusCode != http.StatusOK {
		r.t.Fatalf("SUBSCRIBE: %s", response.Status)
	}
	go func() {
		defer close(events)
		defer response.Body.Close()
		for stream := bufio.NewReader(response.Body); ; {
			record, err := unframe(stream)
			if err != nil {
				return
			}
			var e scheduler.Event
			decode(r.t, r.codec, record, &e)
			events <- e
		}
	}()
	if r.send(&scheduler.Event{Type: scheduler.Event_SUBSCRIBED, Subscribed: &scheduler.Event_Subscribed{FrameworkID: &v1.FrameworkID{Value: "f-1"}, HeartbeatIntervalSeconds: r.heartbeat}}) == nil {
		r.t.Fatal("SUBSCRIBED did not arrive")
	}
}

// send has the master send an event, and returns what the framework gets of it with no delay.
func (r *rig) send(e *scheduler.Event) *scheduler.Event {
	r.frames <- frame(encode(r.codec, e))
	synctest.Wait()
	select {
	case got := <-r.events:
		return &got
	default:
		return nil
	}
}

// offer returns the agents whose offers reach the framework, and checks that all others were declined.
func (r *rig) offer(agents ...string) (got []string) {
	r.t.Helper()
	before := len(r.taken(scheduler.Call_DECLINE))
	for _, o := range r.send(offersEvent(agents...)).GetOffers().GetOffers() {
		got = append(got, o.Hostname)
	}
	accounted := slices.Clone(got)
	for _, c := range r.taken(scheduler.Call_DECLINE)[before:] {
		for _, o := range c.Decline.OfferIDs {
			accounted = append(accounted, o.Value[len("offer-"):])
		}
		if seconds := c.Decline.Filters.GetRefuseSeconds(); seconds > 5 || c.FrameworkID.Value != "f-1" {
			r.t.Errorf("a bad decline: %v", &c)
		}
	}
	if slices.Sort(accounted); !slices.Equal(accounted, slices.Sorted(slices.Values(agents))) {
		r.t.Errorf("of %v, %v were passed on or declined", agents, accounted)
	}
	return got
}

func (r *rig) taken(kind scheduler.Call_Type) []scheduler.Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c scheduler.Call) bool { return c.Type != kind })
}

func (r *rig) answerWith(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *rig) accept(name, agent string, n int) (c *scheduler.Call, ids []string) {
	var tasks []v1.TaskInfo
	for range n {
		r.tasks++
		ids = append(ids, fmt.Sprintf("%s-%d", name, r.tasks))
		tasks = append(tasks, v1.TaskInfo{Name: ids[len(ids)-1], TaskID: v1.TaskID{Value: ids[len(ids)-1]}, AgentID: v1.AgentID{Value: "id-" + agent}})
	}
	return calls.Accept(calls.OfferOperations{calls.OpLaunch(tasks...)}.WithOffers(v1.OfferID{Value: "offer-" + agent})), ids
}

// launch starts n tasks on an agent, which reach the given state a little later.
func (r *rig) launch(name, agent string, n int, state v1.TaskState) {
	r.t.Helper()
	c, ids := r.accept(name, agent, n)
	if status := r.call(c); status != http.StatusAccepted {
		r.t.Fatalf("ACCEPT: status %d", status)
	}
	time.Sleep(100 * time.Millisecond)
	r.update(state, ids...)
}

func (r *rig) update(state v1.TaskState, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		e := updateEvent(v1.TaskStatus{TaskID: v1.TaskID{Value: id}, State: &state, Source: v1.SOURCE_AGENT.Enum()})
		if got := r.send(e); !e.Equal(got) {
			r.t.Errorf("the framework got %v for %v", got, e)
		}
	}
}

// trip has tasks fail on the agents a and b.
func (r *rig) trip() {
	r.offer("a", "b")
	r.launch("worker", "a", 3, v1.TASK_FAILED)
	r.launch("worker", "b", 3, v1.TASK_FAILED)
}

func (r *rig) workload() *admission.Workload {
	r.t.Helper()
	w, ok := r.core.Find(workloadOfRig)
	if !ok {
		r.t.Fatalf("the workloads are %+v", r.core.Statuses())
	}
	return w
}

func (r *rig) wantOffers(n int, agents ...string) []string {
	r.t.Helper()
	got := r.offer(agents...)
	if len(got) != n {
		r.t.Errorf("the framework got the offers of %v, want %d: %+v", got, n, r.workload().Status())
	}
	return got
}
