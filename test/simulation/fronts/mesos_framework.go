package fronts

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

// A framework deals with one event at a time. It repeats a call that gets no answer or a 503, and ends on any
// other error of a server's. If a call keeps failing or its stream ends, it subscribes again and reconciles.
type framework struct {
	*world
	cluster   *mesos
	transport *http.Transport

	streamID string
	hangUp   context.CancelFunc
	tasks    map[string]*task // by the id of each try
	live     map[string]bool
}

func newFramework(m *mesos) *framework {
	return &framework{
		world: m.world, cluster: m, tasks: map[string]*task{}, live: map[string]bool{},
		transport: &http.Transport{DialContext: m.dialProxy, DisableCompression: true, MaxIdleConnsPerHost: 4},
	}
}

func (f *framework) run() {
	for f.rest(f.between(0, time.Second)) {
		f.subscribe()
	}
}

func (f *framework) post(ctx context.Context, call *scheduler.Call, streamID string) (response *http.Response) {
	call.FrameworkID = &v1.FrameworkID{Value: frameworkID}
	body, err := call.Marshal()
	must(err)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://proxy.invalid/api/v1/scheduler", bytes.NewReader(body))
	must(err)
	request.Header = http.Header{"Content-Type": {protobuf}, streamHeader: {streamID}, "User-Agent": {"framework"}}
	if f.await(func() { response, err = f.transport.RoundTrip(request) }); err != nil { //nolint:bodyclose // the caller does
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}
	}
	if status := response.StatusCode; status >= http.StatusInternalServerError && status != http.StatusServiceUnavailable {
		f.fail(lost, "the framework ends on a %d for its %v", status, call.Type)
	}
	return response
}

func (f *framework) subscribe() {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	response := f.post(ctx, calls.Subscribe(&v1.FrameworkInfo{Name: "job", FailoverTimeout: new(3600.0)}), "")
	defer response.Body.Close()
	if f.note("framework subscribes: %d", response.StatusCode); response.StatusCode != http.StatusOK {
		return
	}
	f.hangUp = hangUp
	events := make(chan *scheduler.Event, 1000)
	f.running.Go(func() { f.read(response.Body, events) })
	for ctx.Err() == nil && !f.over {
		var e *scheduler.Event
		switch f.await(func() { e = <-events }); {
		case e == nil:
			return
		case e.Subscribed != nil:
			f.streamID = response.Header.Get(streamHeader)
			f.reconcile()
		case e.Offers != nil:
			f.use(e.Offers.Offers)
		case e.Update != nil:
			f.hear(e.Update.Status)
		}
		if f.changed != [kinds]bool{} && len(f.waiting[0])+len(f.waiting[1]) > 0 {
			f.changed = [kinds]bool{}
			f.call(calls.Revive())
		}
	}
}

// read checks the events as they leave the proxy.
func (f *framework) read(body io.Reader, events chan<- *scheduler.Event) {
	defer close(events)
	for frames, length := bufio.NewReader(body), 0; ; {
		_, err := fmt.Fscanf(frames, "%d\n", &length)
		frame := make([]byte, length)
		if _, short := io.ReadFull(frames, frame); err != nil || short != nil {
			return
		}
		e := new(scheduler.Event)
		must(e.Unmarshal(frame))
		f.locked(func() { f.arrived(e) })
		events <- e
	}
}

func (f *framework) arrived(e *scheduler.Event) {
	for _, got := range e.GetOffers().GetOffers() {
		o := f.cluster.offers[got.ID.Value]
		if f.note("framework gets the offer %s", o.id); o.passed || o.declined {
			f.fail(twice, "the framework gets the offer %s, which has been passed on or declined", o.id)
		}
		if o.passed = true; !o.forced {
			f.checkLetThrough("the offer "+o.id, o.madeAt)
		}
	}
	if e.Update == nil {
		return
	}
	status := e.Update.Status
	f.note("framework gets %v for %s from %v", status.State, status.TaskID.Value, status.Source)
	switch t := f.cluster.launched[status.TaskID.Value]; {
	case t == nil || *status.State == v1.TASK_STAGING:
	case *status.State != v1.TASK_RUNNING:
		if t.ranAt != 0 && f.now()-t.ranAt >= stableAfter {
			t.doubt(lateCrash)
		}
	case t.ranAt == 0:
		t.ranAt = f.now()
	}
}

func (f *framework) call(call *scheduler.Call) {
	streamID, hangUp := f.streamID, f.hangUp
	for range 4 {
		var a *accept
		if call.Accept != nil {
			a = f.cluster.accepts[call.Accept.OfferIDs[0].Value]
			a.sent++
		}
		response := f.post(context.Background(), call, streamID)
		_ = response.Body.Close()
		if response.StatusCode == http.StatusAccepted && a != nil && a.taken == 0 {
			f.fail(madeUp, "the ACCEPT of %s has a 202, and the master has not taken it", call.Accept.OfferIDs[0].Value)
		}
		if response.StatusCode != http.StatusServiceUnavailable && !f.strikes(lostReply, call.Type.String()) {
			if response.StatusCode == http.StatusAccepted {
				return
			}
			break
		}
		f.rest(f.between(0, 200*time.Millisecond))
	}
	hangUp()
}

func (f *framework) reconcile() {
	call := &scheduler.Call{Type: scheduler.Call_RECONCILE, Reconcile: &scheduler.Call_Reconcile{}}
	for _, id := range slices.Sorted(maps.Keys(f.live)) {
		call.Reconcile.Tasks = append(call.Reconcile.Tasks, scheduler.Call_Reconcile_Task{TaskID: v1.TaskID{Value: id}})
	}
	if len(f.live) > 0 {
		f.call(call)
	}
}

func (f *framework) use(offers []v1.Offer) {
	var unused []v1.OfferID
	for _, o := range offers {
		infos := f.fill(o)
		if len(infos) == 0 {
			unused = append(unused, o.ID)
			continue
		}
		f.cluster.accepts[o.ID.Value] = new(accept)
		call := calls.Accept(calls.OfferOperations{calls.OpLaunch(infos...)}.WithOffers(o.ID))
		if f.strikes(doubled, o.ID.Value) {
			f.spawn(func() { f.call(call) })
		}
		f.call(call)
	}
	if len(unused) > 0 {
		f.call(calls.Decline(unused...).With(calls.RefuseSeconds(20 * time.Second)))
	}
}

func (f *framework) fill(o v1.Offer) (infos []v1.TaskInfo) {
	changed := f.changed
	for _, kind := range f.random.Perm(kinds) {
		for len(f.waiting[kind]) > 0 && f.cluster.busy[o.Hostname]+len(infos) < f.cluster.slots {
			t := f.next(kind)
			id := fmt.Sprint("t", t.id, ".", len(f.tasks))
			f.tasks[id], f.live[id] = t, true
			f.note("framework launches %s on %s", id, o.ID.Value)
			infos = append(infos, v1.TaskInfo{Name: [kinds]string{"map", "sort"}[kind], TaskID: v1.TaskID{Value: id}, AgentID: o.AgentID})
		}
	}
	f.changed = changed
	return infos
}

func (f *framework) hear(status v1.TaskStatus) {
	if id, state := status.TaskID.Value, *status.State; f.live[id] && state != v1.TASK_STAGING && state != v1.TASK_RUNNING {
		delete(f.live, id)
		f.settle(f.tasks[id], state == v1.TASK_FINISHED)
	}
	if status.UUID != nil {
		f.call(calls.Acknowledge(status.AgentID.Value, status.TaskID.Value, status.UUID))
	}
}
