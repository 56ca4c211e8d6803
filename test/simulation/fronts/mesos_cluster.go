package fronts

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/rmproxy/rmproxy/internal/server"
)

const (
	cutStream    fault = "stream cut"
	silentStream fault = "stream goes silent"
	unavailable  fault = "master answers 503"
	refusedDial  fault = "master cannot be dialled"
	doubled      fault = "ACCEPT sent twice at once"

	reportedLost excuse = "the master called it lost, after an ACCEPT was repeated"

	streamHeader, protobuf, frameworkID = "Mesos-Stream-Id", "application/x-protobuf", "f1"
	// unusedLimit is how long an offer may be with neither the framework nor the master. Three missed heartbeats end a stream.
	unusedLimit, heartbeatEvery = 40 * time.Second, 5 * time.Second
)

var masters = []string{"m0.invalid", "m1.invalid"}

type offer struct {
	id, agent string
	madeAt    time.Duration
	// passed says that the framework has got it, and declined that the master has taken the proxy's DECLINE.
	passed, declined bool
	// forced says that the proxy could not decline it.
	forced bool
}

// An accept is one ACCEPT of the framework's, however often it is sent.
type accept struct {
	sent, taken int
	answered    *life // that has had a 202 for it
}

type mesosTask struct {
	*start
	state   v1.TaskState    // of the latest update that its agent has sent
	updates []v1.TaskStatus // not yet acknowledged; only the first is sent
	ranAt   time.Duration   // when the framework first heard that it runs
}

type stream struct {
	id     string
	life   *life
	frames chan []byte
	cut    context.CancelFunc
	silent bool
}

// A mesos is two masters, of which one leads, and their agents.
type mesos struct {
	*world
	framework *framework
	slots     int // on each agent

	leader        int
	electingUntil time.Duration
	stream        *stream // nil while the framework is away
	streams       int
	offers        map[string]*offer
	out           map[string]*offer // by agent
	refusedUntil  map[string]time.Duration
	busy          map[string]int
	tasks         []*mesosTask // that the master knows
	launched      map[string]*mesosTask
	accepts       map[string]*accept // by offer
}

func newMesos(w *world) stage {
	m := &mesos{
		world: w, slots: oneOf(w, 1, 3, 8), offers: map[string]*offer{}, out: map[string]*offer{}, refusedUntil: map[string]time.Duration{},
		busy: map[string]int{}, launched: map[string]*mesosTask{}, accepts: map[string]*accept{},
	}
	m.framework = newFramework(m)
	return m
}

func (m *mesos) odds() []chance {
	return []chance{
		{lostRequest, 0.08}, {lostAnswer, 0.1}, {lostReply, 0.15}, {unavailable, 0.08}, {refusedDial, 0.08}, {doubled, 0.4},
		{lateEvent, 0.7}, {repeatedEvent, 0.4}, {cutStream, 0.02}, {silentStream, 0.002}, {preemption, 0.2},
	}
}

func (m *mesos) settings() string {
	return fmt.Sprintf("mesos.listen = %q\nmesos.masters = [\"http://%s\", \"http://%s\"]", frontAddress, masters[0], masters[1])
}

func (m *mesos) begin() {
	m.spawn(m.framework.run)
	m.spawn(func() {
		for beatAt := m.now(); m.rest(m.between(500*time.Millisecond, 1500*time.Millisecond)); m.makeOffers() {
			if m.now()-beatAt >= heartbeatEvery {
				beatAt = m.now()
				m.send(&scheduler.Event{Type: scheduler.Event_HEARTBEAT})
				m.resendUpdates()
			}
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (m *mesos) connect(l *life, options *server.Options) {
	options.Mesos = roundTripper(func(r *http.Request) (*http.Response, error) {
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		var call scheduler.Call
		must(call.Unmarshal(body))
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.strikes(refusedDial, call.Type.String()) {
			m.force(&call, true)
			return nil, errRefused
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.GotConn != nil {
			trace.GotConn(httptrace.GotConnInfo{})
		}
		m.rest(m.between(0, 5*time.Millisecond))
		if m.proxy != l || r.Context().Err() != nil || m.strikes(lostRequest, call.Type.String()) {
			return nil, io.ErrUnexpectedEOF
		}
		response := &http.Response{Request: r, Header: http.Header{}, Body: http.NoBody}
		response.StatusCode = m.serve(l, r, &call, response)
		m.note("master answers %v of %s with %d", call.Type, r.UserAgent(), response.StatusCode)
		if !m.answers(l, call.Type.String()) {
			_ = response.Body.Close()
			return nil, io.ErrUnexpectedEOF
		}
		if call.Accept != nil && response.StatusCode == http.StatusAccepted && !m.mayObserve() {
			m.accepts[call.Accept.OfferIDs[0].Value].answered = l
		}
		m.force(&call, response.StatusCode != http.StatusAccepted)
		return response, nil
	})
}

func (m *mesos) force(call *scheduler.Call, refused bool) {
	for _, id := range call.GetDecline().GetOfferIDs() {
		m.offers[id.Value].forced = m.offers[id.Value].forced || refused
	}
}

func (m *mesos) serve(l *life, r *http.Request, call *scheduler.Call, response *http.Response) (status int) {
	switch {
	case m.now() < m.electingUntil, m.strikes(unavailable, call.Type.String()):
		return http.StatusServiceUnavailable
	case r.URL.Host != masters[m.leader]:
		response.Header.Set("Location", "//"+masters[m.leader]+r.URL.Path)
		return http.StatusTemporaryRedirect
	case call.Type == scheduler.Call_SUBSCRIBE:
		m.subscribe(r.Context(), l, response)
		return http.StatusOK
	case m.stream == nil || m.stream.life != l: // a process's sockets close with it
		return http.StatusForbidden
	case r.Header.Get(streamHeader) != m.stream.id:
		return http.StatusBadRequest
	case call.Accept != nil:
		m.accept(l, call.Accept)
	case call.Decline != nil:
		for _, id := range call.Decline.OfferIDs {
			o := m.offers[id.Value]
			o.declined = o.declined || r.UserAgent() == "rmproxy"
			m.takeBack(o, call.Decline.Filters.GetRefuseSeconds())
		}
	case call.Acknowledge != nil:
		m.acknowledge(call.Acknowledge)
	case call.Reconcile != nil:
		for _, asked := range call.Reconcile.Tasks {
			state := v1.TASK_LOST
			if t := m.launched[asked.TaskID.Value]; slices.Contains(m.tasks, t) {
				state = t.state
			}
			m.sayOf(asked.TaskID.Value, state, v1.REASON_RECONCILIATION)
		}
	default: // REVIVE
		clear(m.refusedUntil)
	}
	return http.StatusAccepted
}

func (m *mesos) subscribe(ctx context.Context, l *life, response *http.Response) {
	m.disconnect()
	m.streams++
	ctx, cut := context.WithCancel(ctx)
	s := &stream{id: fmt.Sprint("s", m.streams), life: l, frames: make(chan []byte, 1000), cut: cut}
	from, to := io.Pipe()
	m.stream, response.Body, response.ContentLength = s, from, -1
	response.Header = http.Header{streamHeader: {s.id}, "Content-Type": {protobuf}}
	context.AfterFunc(l.ctx, cut)
	context.AfterFunc(ctx, func() { _ = to.CloseWithError(io.ErrUnexpectedEOF) })
	m.spawn(func() {
		for m.deliver(ctx, s, to) {
		}
		if cut(); m.stream == s {
			m.disconnect()
		}
	})
	m.send(&scheduler.Event{Type: scheduler.Event_SUBSCRIBED, Subscribed: &scheduler.Event_Subscribed{
		FrameworkID: &v1.FrameworkID{Value: frameworkID}, HeartbeatIntervalSeconds: new(heartbeatEvery.Seconds()),
	}})
	m.after(m.between(0, 50*time.Millisecond), m.resendUpdates) // the agents learn of it a moment later
}

// deliver sends the next event, and reports whether the stream goes on.
func (m *mesos) deliver(ctx context.Context, s *stream, to io.Writer) bool {
	var frame []byte
	m.await(func() {
		select {
		case frame = <-s.frames:
		case <-ctx.Done():
		}
	})
	if ctx.Err() != nil || m.strikes(cutStream, s.id) {
		return false
	}
	// The proxy learns how often heartbeats come from the first event.
	if s.silent = s.silent || m.framework.streamID == s.id && m.strikes(silentStream, s.id); s.silent {
		return true
	}
	if m.strikes(lateEvent, s.id) {
		m.rest(m.between(0, 3*time.Second/time.Duration(4+len(s.frames))))
	}
	var err error
	m.await(func() { _, err = to.Write(frame) })
	return err == nil
}

func (m *mesos) send(e *scheduler.Event) {
	if m.stream != nil {
		record, err := e.Marshal()
		must(err)
		m.stream.frames <- fmt.Appendf(nil, "%d\n%s", len(record), record)
	}
}

// disconnect voids the framework's offers.
func (m *mesos) disconnect() {
	if m.stream != nil {
		m.stream.cut()
	}
	m.stream = nil
	clear(m.out)
}

func (m *mesos) failOver() {
	m.disconnect()
	m.leader, m.electingUntil = 1-m.leader, m.now()+m.between(0, 5*time.Second)
}

func (m *mesos) makeOffers() {
	var offers []v1.Offer
	for _, agent := range nodes {
		switch o := m.out[agent]; {
		case o != nil && !o.passed && m.now()-o.madeAt > unusedLimit:
			m.fail(stranded, "for %v the offer %s has been neither passed on nor declined", unusedLimit, o.id)
		case o == nil && m.stream != nil && m.busy[agent] < m.slots && m.now() >= m.refusedUntil[agent]:
			o = &offer{id: fmt.Sprint("o", len(m.offers)), agent: agent, madeAt: m.now()}
			m.note("master makes the offer %s of %s", o.id, agent)
			m.offers[o.id], m.out[agent] = o, o
			offers = append(offers, v1.Offer{ID: v1.OfferID{Value: o.id}, AgentID: v1.AgentID{Value: agent}, Hostname: agent})
		}
	}
	if len(offers) > 0 {
		m.send(&scheduler.Event{Type: scheduler.Event_OFFERS, Offers: &scheduler.Event_Offers{Offers: offers}})
	}
}

// takeBack reports whether the offer was still good.
func (m *mesos) takeBack(o *offer, refuseSeconds float64) bool {
	if o.passed && o.declined {
		m.fail(twice, "the offer %s has been both passed on and declined", o.id)
	}
	if m.out[o.agent] != o {
		return false
	}
	delete(m.out, o.agent)
	m.refusedUntil[o.agent] = m.now() + time.Duration(refuseSeconds*float64(time.Second))
	return true
}

// accept calls the tasks on an offer that is no longer good lost, even if they run.
func (m *mesos) accept(l *life, call *scheduler.Call_Accept) {
	o := m.offers[call.OfferIDs[0].Value]
	a, good := m.accepts[o.id], m.takeBack(o, 0)
	if a.taken++; a.taken > a.sent || a.answered == l && !m.mayObserve() {
		m.fail(twice, "the ACCEPT of %s has come again, so that its tasks will run twice", o.id)
	}
	for _, info := range call.Operations[0].Launch.TaskInfos {
		id := info.TaskID.Value
		if good {
			m.launch(&mesosTask{start: m.newStart(id, o.agent, m.framework.tasks[id].kind), state: v1.TASK_STAGING})
			continue
		}
		if m.sayOf(id, v1.TASK_LOST, v1.REASON_INVALID_OFFERS); m.launched[id] != nil {
			m.launched[id].doubt(reportedLost)
		}
	}
}

// sayOf sends an update of the master's own, which is never repeated.
func (m *mesos) sayOf(id string, state v1.TaskState, reason v1.TaskStatus_Reason) {
	m.sendUpdate(v1.TaskStatus{TaskID: v1.TaskID{Value: id}, State: &state, Reason: &reason, Source: v1.SOURCE_MASTER.Enum()})
}

func (m *mesos) sendUpdate(status v1.TaskStatus) {
	m.send(&scheduler.Event{Type: scheduler.Event_UPDATE, Update: &scheduler.Event_Update{Status: status}})
}

func (m *mesos) launch(t *mesosTask) {
	m.tasks, m.launched[t.name] = append(m.tasks, t), t
	m.busy[t.node]++
	m.after(m.between(0, 2*time.Second), func() {
		fate, runs := m.fate(t.start)
		if runs > 0 {
			m.update(t, v1.TASK_RUNNING, nil)
		}
		m.after(runs, func() {
			switch m.busy[t.node]--; fate {
			case "":
				m.update(t, v1.TASK_FINISHED, nil)
			case preemption:
				m.update(t, v1.TASK_LOST, v1.REASON_CONTAINER_PREEMPTED.Enum())
			default:
				m.noteFailure(t.start)
				m.update(t, v1.TASK_FAILED, nil)
			}
		})
	})
}

func (m *mesos) update(t *mesosTask, state v1.TaskState, reason *v1.TaskStatus_Reason) {
	m.note("%s on %s is %v", t.name, t.node, state)
	t.updates = append(t.updates, v1.TaskStatus{
		TaskID: v1.TaskID{Value: t.name}, AgentID: &v1.AgentID{Value: t.node}, State: &state, Reason: reason,
		Source: v1.SOURCE_AGENT.Enum(), UUID: []byte{byte(state)},
	})
	if len(t.updates) == 1 {
		m.forward(t)
	}
}

func (m *mesos) forward(t *mesosTask) {
	if len(t.updates) > 0 {
		t.state = *t.updates[0].State
		if m.sendUpdate(t.updates[0]); m.stream != nil && m.strikes(repeatedEvent, t.name) {
			m.sendUpdate(t.updates[0])
		}
	}
}

func (m *mesos) resendUpdates() {
	for _, t := range m.tasks {
		m.forward(t)
	}
}

func (m *mesos) acknowledge(call *scheduler.Call_Acknowledge) {
	if t := m.launched[call.TaskID.Value]; len(t.updates) > 0 && slices.Equal(t.updates[0].UUID, call.UUID) {
		if t.updates = t.updates[1:]; t.state != v1.TASK_RUNNING {
			m.tasks = slices.DeleteFunc(m.tasks, func(other *mesosTask) bool { return other == t })
		}
		m.forward(t)
	}
}

// leftovers leaves out a task that runs on after the master has called it lost.
func (m *mesos) leftovers() (names []string) {
	for _, t := range m.tasks {
		if len(t.updates) > 0 && t.excuse == "" {
			names = append(names, t.name)
		}
	}
	return names
}
