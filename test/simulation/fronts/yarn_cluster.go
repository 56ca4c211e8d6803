package fronts

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
	"github.com/rmproxy/rmproxy/internal/server"
)

const (
	silentNode    fault = "NodeManager does not answer"
	refusedLaunch fault = "NodeManager refuses a launch"

	handedBack excuse = "it was handed back unused, as a surplus one is too"
	surplus    excuse = "its master had not needed it when it asked, and used it all the same"

	// staleBeats is how many heartbeats may leave an ask that the master has withdrawn.
	staleBeats = 3
	// longestHold outlasts a cool-down.
	longestHold = 75 * time.Second
)

var exitOf = map[fault]int64{crash: 1, badNode: -1000, badFiles: -1000, preemption: -102}

// A row's key is its priority and request id, and never its size.
type row struct {
	priority, requestID, count int64
	kind                       int
}

type container struct {
	*start
	id              int64
	row             row
	sentAt          time.Duration // in a reply, for the first time
	heard, endHeard bool          // by the master
	subState        int64         // on its node: 0 until it is launched
	over            bool
	late            bool         // its launch or the news of its end
	status          wire.Message // once it is, unless a failover has voided it
}

// A yarn is a ResourceManager and its NodeManagers. It answers in no time: a goroutine that waits
// for the proxy's lock on the attempt would stop the fake clock.
type yarn struct {
	*world
	master     *appMaster
	capacity   int
	tellsNodes bool // it gives the tokens with which they are asked

	downUntil      time.Duration
	conns          []net.Conn
	registered     bool
	lastID         int64
	replies        []wire.Message // by serial
	rows           []row
	barred, tokens map[string]bool
	containers     []*container // by id
	live           int
	granted, ended []*container // since the last reply

	stale    int           // heartbeats in a row, of one life
	servedAt time.Duration // when the master last had all that it asked for, or anything on its way
}

func newYARN(w *world) stage {
	y := &yarn{world: w, capacity: oneOf(w, 6, 20, 1000), tellsNodes: !w.oneIn(3), barred: map[string]bool{}, tokens: map[string]bool{}}
	y.master = newAppMaster(y)
	return y
}

func (y *yarn) odds() []chance {
	return []chance{
		{lostRequest, 0.1}, {lostAnswer, 0.2}, {lostReply, 0.2}, {lateEvent, 0.6}, {repeatedEvent, 0.6},
		{preemption, 0.2}, {silentNode, 0.3}, {refusedLaunch, 0.03},
	}
}

func (y *yarn) settings() string {
	return fmt.Sprintf("yarn.scheduler = [{listen = %q, upstream = \"rm.invalid:8030\"}]", frontAddress)
}

func (y *yarn) begin() { y.spawn(y.master.run) }

func (y *yarn) connect(l *life, options *server.Options) {
	if y.stale, y.servedAt = 0, y.now(); y.master.isSpark {
		options.Profile = admission.Spark
	}
	options.AskNode = func(_ context.Context, node string, _ hrpc.Token, call hrpc.Call) (hrpc.Reply, error) {
		y.mu.Lock()
		defer y.mu.Unlock()
		if y.proxy != l || y.strikes(silentNode, node) {
			return hrpc.Reply{}, os.ErrDeadlineExceeded
		}
		return hrpc.Reply{Body: y.statuses(call.Body)}, nil
	}
	options.DialScheduler = func(context.Context, string, string) (net.Conn, error) {
		y.mu.Lock()
		defer y.mu.Unlock()
		if y.proxy != l || y.now() < y.downUntil {
			return nil, errRefused
		}
		near, far := net.Pipe()
		y.conns = append(y.conns, far)
		y.running.Go(func() {
			serveRPC(far, func(method string, request wire.Message) (hrpc.Reply, bool) { return y.handle(l, method, request) })
		})
		return near, nil
	}
}

func (y *yarn) handle(l *life, method string, request wire.Message) (reply hrpc.Reply, ok bool) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.proxy != l || y.strikes(lostRequest, method) {
		return reply, false
	}
	switch id := request.Int(requestID, 0); {
	case method == register && y.registered:
		reply = hrpc.Reply{Exception: invalidCall, Message: "Application Master is already registered : x"}
	case method == register:
		y.registered, y.lastID, reply.Body = true, 0, text(5, "queue")
	case !y.registered:
		reply.Exception = notRegistered
	case id == y.lastID:
		y.schedule()
		y.apply(request)
		y.answer()
		fallthrough
	case id == y.lastID-1:
		reply.Body = y.replies[len(y.replies)-1]
	default:
		reply = hrpc.Reply{Exception: invalidCall, Message: fmt.Sprintf("expect responseId to be %d, but get %d", y.lastID, id)}
	}
	y.note("cluster answers %s %d with %q, and has the rows %v", method, request.Int(requestID, 0), reply.Message, y.rows)
	return reply, y.answers(l, method)
}

// schedule does what has happened since the last heartbeat.
func (y *yarn) schedule() {
	open := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return y.barred[node] })
	for _, i := range y.random.Perm(len(y.rows)) {
		for r := &y.rows[i]; r.count > 0 && y.live < y.capacity && len(open) > 0 && !y.oneIn(8); r.count-- {
			id := len(y.containers)
			c := &container{start: y.newStart(fmt.Sprint("container ", id), oneOf(y.world, open...), r.kind), id: int64(id), row: *r}
			y.containers, y.granted, y.live = append(y.containers, c), append(y.granted, c), y.live+1
		}
	}
}

func (y *yarn) apply(request wire.Message) {
	for f := range request.Repeated(asks) {
		ask := f.Message() // priority, size, count, request id
		r := row{priority: ask.Message(1).Int(1, 0), kind: readKind(ask.Message(3)), count: ask.Int(4, 0), requestID: ask.Int(8, -1)}
		y.rows = append(slices.DeleteFunc(y.rows, func(old row) bool { return old.priority == r.priority && old.requestID == r.requestID }), r)
		if r.count > y.master.asked[r.kind] {
			y.fail(twice, "the cluster is asked for %d containers, and the master has asked for %d", r.count, y.master.asked[r.kind])
		} else if r.count > 0 {
			y.checkLetThrough("an ask", y.master.askedAt)
		}
	}
	for f := range request.Repeated(releases) {
		y.stop(y.containers[readContainerID(f.Message())], -100)
	}
	for f := range request.Message(blacklist).Fields {
		y.barred[string(f.Bytes)] = f.Number == 1 // additions
	}
	y.checkRows()
}

func (y *yarn) pending() (counts [kinds]int64) {
	for _, r := range y.rows {
		counts[r.kind] += r.count
	}
	return counts
}

func (y *yarn) checkRows() {
	pending, asked := y.pending(), y.master.asked
	if y.stale++; pending[0] <= asked[0] && pending[1] <= asked[1] || y.mayObserve() {
		y.stale = 0
	} else if y.stale > staleBeats {
		y.fail(stranded, "the cluster keeps asks for %v containers, and the master wants %v", pending, asked)
	}
	if y.check(); pending[0]+pending[1] > 0 || y.live+len(y.ended) > 0 || len(y.waiting[0])+len(y.waiting[1]) == 0 || y.spent == y.budget || y.mayObserve() {
		y.servedAt = y.now()
	} else if y.now()-y.servedAt > longestHold && !y.storms() && y.now()-y.storm > longestHold {
		y.fail(stranded, "the master wants %v containers, and for %v the cluster has had no ask: %+v", asked, longestHold, y.status())
	}
}

func (y *yarn) answer() {
	y.lastID++
	reply := slices.Concat(number(replyID, y.lastID), number(nodeCount, int64(len(nodes))), number(serial, int64(len(y.replies))))
	for _, c := range y.granted {
		c.sentAt = y.now()
		reply = append(reply, nested(grants, containerID(1, c.id), nodeID(2, c.node), size(4, c.kind),
			nested(5, number(1, c.row.priority)), number(8, c.row.requestID))...)
		if y.tellsNodes && !y.tokens[c.node] {
			y.tokens[c.node], reply = true, append(reply, nested(nodeTokens, nodeID(1, c.node), nested(2, text(1, "identifier")))...)
		}
	}
	for _, c := range y.ended {
		reply = append(reply, c.status...)
	}
	y.replies, y.granted, y.ended = append(y.replies, reply), nil, nil
}

// launch is the master's call to a NodeManager.
func (y *yarn) launch(c *container) bool {
	if c.over || !y.strict && y.strikes(refusedLaunch, c.name) {
		return false
	}
	c.subState, c.late = 1, y.now()-c.sentAt > stableAfter-7*time.Second // it fetches the files
	y.after(y.between(0, 2*time.Second), func() {
		fate, runs := y.fate(c.start)
		if runs > 0 {
			c.subState = 2
		}
		y.after(runs, func() {
			if fate != "" && fate != preemption {
				y.noteFailure(c.start)
			}
			y.stop(c, exitOf[fate])
		})
	})
	return true
}

func (y *yarn) stop(c *container, exit int64) {
	if c.over {
		return
	}
	y.note("%s exits with %d", c.name, exit)
	c.over, c.subState, y.live = true, 5, y.live-1
	c.status = nested(endings, containerID(1, c.id), text(3, time.Now().UTC().Format("[2006-01-02 15:04:05.000]")), number(4, exit))
	tell := func() { y.ended = append(y.ended, c) }
	if y.strikes(lateEvent, c.name) {
		c.late = true
		y.after(y.between(0, 8*time.Second), tell)
	} else {
		tell()
	}
	if y.strikes(repeatedEvent, c.name) {
		y.after(y.between(0, 8*time.Second), tell)
	}
}

func (y *yarn) statuses(question wire.Message) (answer wire.Message) {
	for f := range question.Repeated(1) {
		if c := y.containers[readContainerID(f.Message())]; c.subState == 0 {
			answer = append(answer, nested(2, containerID(1, c.id), nested(2, text(1, "is not handled by this NodeManager")))...)
		} else {
			answer = append(answer, nested(1, containerID(1, c.id), number(8, c.subState))...)
		}
	}
	return answer
}

// failOver keeps what the NodeManagers know: the containers that were launched, and the endings that the master has not had.
func (y *yarn) failOver() {
	for _, conn := range y.conns {
		_ = conn.Close()
	}
	y.downUntil, y.conns = y.now()+y.between(0, 5*time.Second), nil
	y.registered, y.rows, y.barred, y.tokens, y.granted, y.ended = false, nil, map[string]bool{}, map[string]bool{}, nil, nil
	for _, c := range y.containers {
		if c.subState == 0 && !c.over {
			c.over, y.live = true, y.live-1
		} else if c.status != nil && !c.endHeard {
			y.ended = append(y.ended, c)
		}
	}
}

func (y *yarn) leftovers() (names []string) {
	for _, c := range y.containers {
		if !c.over {
			names = append(names, c.name)
		}
	}
	if pending := y.pending(); pending[0]+pending[1] > 0 {
		names = append(names, fmt.Sprint("asks for ", pending))
	}
	return names
}
