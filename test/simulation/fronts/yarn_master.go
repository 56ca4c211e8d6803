package fronts

import (
	"context"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// An appMaster follows AMRMClient's rules: it sends only the rows that it has touched, repeats a call whose
// connection broke, and on being told that it is not registered sends all that it still wants.
type appMaster struct {
	*world
	cluster *yarn
	// A forgetful one never removes a request that was met.
	forgetful, isSpark bool
	priorities         [kinds]int64
	retryPause         time.Duration

	client     *rpcClient
	id, serial int64
	met        [kinds]int64
	tasks      map[*container]*task
	// Releases are sent once, and after a registration again, until their containers have ended.
	unsent, unconfirmed []*container
	// asked are its counts at askedAt, when it made its latest heartbeat, and needed the part that was not met.
	asked, needed [kinds]int64
	askedAt       time.Duration
}

func newAppMaster(y *yarn) *appMaster {
	m := &appMaster{world: y.world, cluster: y, serial: -1, tasks: map[*container]*task{}, forgetful: !y.strict && y.oneIn(5)}
	m.isSpark, m.priorities[1] = !m.forgetful && y.oneIn(3), y.random.Int64N(2)
	m.retryPause = oneOf(y.world, time.Second, time.Second, time.Second, 3*time.Second, 30*time.Second)
	return m
}

func (m *appMaster) run() {
	defer m.hangUp()
	for m.register(); m.rest(m.between(0, time.Second)); {
		m.heartbeat()
	}
}

func (m *appMaster) hangUp() {
	if m.client != nil {
		_ = m.client.Close()
		m.client = nil
	}
}

// call returns once it has a reply, or the episode is over. Any exception but one ends the master.
func (m *appMaster) call(method string, request wire.Message) (reply hrpc.Reply) {
	for answered, open := false, false; !answered && !m.over; {
		m.await(func() {
			if m.client == nil {
				conn, err := m.dialProxy(context.Background(), "", "")
				if err != nil {
					return
				}
				m.client = logIn(conn)
			}
			reply, answered, open = m.client.call(method, request)
		})
		// The ResourceManager too would refuse a registration that is repeated so.
		if answered = answered && (method == register || !m.strikes(lostReply, method)); !answered || !open {
			m.hangUp()
		}
		if !answered {
			m.rest(m.between(0, m.retryPause))
		}
	}
	if reply.Exception != "" && (reply.Exception != notRegistered || method == register) {
		m.fail(lost, "the master ends on %s: %s", reply.Exception, reply.Message)
	}
	return reply
}

func (m *appMaster) register() {
	m.note("master registers")
	m.call(register, nil)
	m.id, m.unsent = 0, slices.Clone(m.unconfirmed)
	for kind := range kinds {
		m.changed[kind] = m.changed[kind] || m.count(kind) > 0
	}
}

func (m *appMaster) count(kind int) int64 { return int64(len(m.waiting[kind])) + m.met[kind] }

func (m *appMaster) heartbeat() {
	request := number(requestID, m.id)
	for kind := range kinds {
		if m.undone == 0 && m.met[kind] > 0 { // in place of unregistering
			m.met[kind], m.changed[kind] = 0, true
		}
		if m.asked[kind], m.needed[kind] = m.count(kind), int64(len(m.waiting[kind])); m.changed[kind] {
			request = append(request, nested(asks, nested(1, number(1, m.priorities[kind])), text(2, "*"), size(3, kind), number(4, m.asked[kind]), number(8, 0))...)
		}
	}
	for _, c := range m.unsent {
		request = append(request, containerID(releases, c.id)...)
	}
	m.note("master sends heartbeat %d, wants %v, and says so: %v", m.id, m.asked, m.changed)
	m.changed, m.unsent, m.askedAt = [kinds]bool{}, nil, m.now()
	switch reply := m.call(allocate, request); {
	case m.over:
	case reply.Exception == notRegistered:
		m.register()
	default:
		m.hear(reply.Body)
	}
}

func (m *appMaster) hear(reply wire.Message) {
	before := m.serial
	if m.id, m.serial = reply.Int(replyID, 0), reply.Int(serial, -1); m.serial < 0 {
		m.fail(madeUp, "a heartbeat has succeeded with a reply that is not the cluster's")
		return
	}
	for f := range reply.Repeated(grants) {
		c := m.cluster.containers[readContainerID(f.Message().Message(1))]
		if m.note("master gets %s", c.name); c.heard {
			m.fail(twice, "the master gets %s again, in reply %d after %d", c.name, m.serial, before)
		} else if id := f.Message().Int(8, -1); id != 0 {
			m.fail(madeUp, "%s is for the request %d, which the master has never made", c.name, id)
		}
		c.heard = true
		if m.needed[c.kind]--; m.needed[c.kind] < 0 {
			c.doubt(surplus)
		}
		m.doubtIfObserving(c.start)
		m.use(c)
	}
	for f := range reply.Repeated(endings) {
		c := m.cluster.containers[readContainerID(f.Message().Message(1))]
		m.note("master hears that %s has ended", c.name)
		if !c.endHeard && c.late && f.Message().Int(4, 0) == exitOf[crash] && m.now()-c.sentAt >= stableAfter {
			c.doubt(lateCrash)
		}
		c.endHeard = true
		m.unconfirmed = slices.DeleteFunc(m.unconfirmed, func(other *container) bool { return other == c })
		if t := m.tasks[c]; t != nil {
			delete(m.tasks, c)
			m.settle(t, f.Message().Int(4, -1000) == 0)
		}
	}
}

func (m *appMaster) use(c *container) {
	changed := m.changed[c.kind]
	t := m.next(c.kind)
	if t != nil && m.forgetful {
		m.met[c.kind]++
		m.changed[c.kind] = changed
	}
	if t != nil && m.cluster.launch(c) {
		m.tasks[c] = t
		return
	}
	m.unsent, m.unconfirmed = append(m.unsent, c), append(m.unconfirmed, c)
	m.noteFailure(c.start)
	if c.excuse = handedBack; t != nil {
		m.want(t)
	}
}
