package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

var errBrokenLink = errors.New("broken link")

// A cluster follows the ResourceManager's rules: a row's key has no size, asks are applied
// before grants are handed over, and the body of a repeated heartbeat is ignored.
type cluster struct {
	nodes    []string
	capacity int
	undated  bool   // diagnostics have no time in them
	nodeSays string // in place of the usual diagnostics
	// fault gives the exit status with which a container fails, after one tick.
	fault func(node string) (exit int64, fails bool)

	batching bool // it takes scheduling requests as the placement processor does
	// fetch is how long a container's files take, after which its fault comes.
	fetch time.Duration

	registered, finishing, finished bool
	diagnostics                     string
	lastID                          int64
	lastReply                       []byte
	requests                        []wire.Message // that were applied
	extraReply                      wire.Message
	dropNextReply                   bool

	rows      map[slot]wire.Message
	blacklist map[string]bool
	running   map[int64]string // node by container number
	fresh     []int64
	grantedAt map[int64]time.Time
	tokens    map[string]bool // the nodes whose token has been sent; nil if none ever is
	news      wire.Message
	granted   int
	turn      int
}

func newCluster() *cluster {
	return &cluster{
		nodes: []string{"n1", "n2", "n3"}, capacity: 1000,
		rows: map[slot]wire.Message{}, blacklist: map[string]bool{}, running: map[int64]string{}, grantedAt: map[int64]time.Time{},
	}
}

func intField(number wire.Number, value int64) wire.Message {
	return wire.Message{}.WithInt(number, value)
}

func textField(number wire.Number, value string) wire.Message {
	return wire.Message{}.Append(number, []byte(value))
}

func messageField(number wire.Number, fields ...wire.Message) wire.Message {
	return wire.Message{}.Append(number, slices.Concat(fields...))
}

func hasField(m, field wire.Message) bool {
	return len(m.Filter(func(f wire.Field) bool { return slices.Equal(f.Raw, field) })) > 0
}

func attemptField(number int64) wire.Message {
	return slices.Concat(messageField(1, intField(1, 7), intField(2, 1700000000000)), intField(2, number))
}

func containerFields(attempt, number int64) wire.Message {
	return slices.Concat(messageField(2, attemptField(attempt)), intField(3, number))
}

func (c *cluster) failOver() {
	c.registered, c.rows, c.blacklist = false, map[slot]wire.Message{}, map[string]bool{}
}

func (c *cluster) pending() (n int) {
	for _, ask := range c.rows {
		n += int(ask.Int(askCount, 0))
	}
	return n
}

func (c *cluster) kill(number, exit int64) {
	delete(c.running, number)
	stamp := time.Now().In(time.FixedZone("Kathmandu", (5*60+45)*60)).Format("[2006-01-02 15:04:05.000]")
	if c.undated {
		stamp = ""
	}
	c.news = append(c.news, messageField(replyCompleted, messageField(statusContainer, containerFields(1, number)),
		textField(statusDiagnostics, stamp+cmp.Or(c.nodeSays, "File job.jar does not exist\nexport SECRET=1")), intField(statusExit, exit))...)
}

// tick is one round of the NodeManagers' heartbeats.
func (c *cluster) tick() {
	c.fresh = slices.DeleteFunc(c.fresh, func(number int64) bool {
		if time.Since(c.grantedAt[number]) < c.fetch {
			return false
		}
		if node, ok := c.running[number]; ok && c.fault != nil {
			if exit, fails := c.fault(node); fails {
				c.kill(number, exit)
			}
		}
		return true
	})
	nodes := slices.DeleteFunc(slices.Clone(c.nodes), func(node string) bool { return c.blacklist[node] })
	for _, s := range slices.SortedFunc(maps.Keys(c.rows), func(a, b slot) int { return int(a.requestID>>32 - b.requestID>>32) }) {
		ask := c.rows[s]
		count := ask.Int(askCount, 0)
		for ; count > 0 && len(c.running) < c.capacity && len(nodes) > 0; count-- {
			c.granted++
			c.turn++
			number, node := int64(c.granted), nodes[c.turn%len(nodes)]
			c.running[number], c.fresh = node, append(c.fresh, number)
			if c.grantedAt[number] = time.Now(); c.tokens != nil && !c.tokens[node] {
				c.tokens[node] = true
				c.news = append(c.news, messageField(replyNodeTokens, messageField(nodeTokenNode, textField(1, node), intField(2, 8041)),
					messageField(nodeTokenValue, textField(tokenIdentifier, node), textField(tokenPassword, "secret")))...)
			}
			c.news = append(c.news, messageField(replyGranted,
				messageField(containerIdentity, containerFields(1, number)),
				messageField(containerNode, textField(1, node), intField(2, 8041)),
				messageField(4, ask.Message(askSize)),
				messageField(containerPriority, intField(1, s.priority)),
				intField(containerRequestID, s.requestID))...)
		}
		c.rows[s] = ask.WithInt(askCount, count)
	}
}

func (c *cluster) invoke(call hrpc.Call) (hrpc.Reply, error) {
	request, _ := wire.Parse(call.Body)
	var reply hrpc.Reply
	switch call.Method {
	case methodRegister:
		reply = c.register()
	case methodFinish:
		c.diagnostics = fmt.Sprint(request.Int(finishStatus, 0), " ", request.Text(finishDiagnostics))
		if c.finished, c.finishing = c.finishing, true; c.finished {
			reply.Body = intField(finishedUnregistered, 1)
		}
	default:
		reply = c.allocate(request)
	}
	if c.dropNextReply {
		c.dropNextReply = false
		return hrpc.Reply{}, errBrokenLink
	}
	return reply, nil
}

func (c *cluster) register() hrpc.Reply {
	if c.registered {
		return hrpc.Reply{Exception: exceptionInvalidCall, Message: "Application Master is already registered : x"}
	}
	c.registered, c.lastID, c.lastReply = true, 0, nil
	return hrpc.Reply{Body: c.extraReply}
}

func (c *cluster) allocate(request wire.Message) hrpc.Reply {
	switch id := request.Int(requestID, 0); {
	case !c.registered:
		return hrpc.Reply{Exception: exceptionNotRegistered}
	case id == c.lastID-1:
		return hrpc.Reply{Body: c.lastReply}
	case id != c.lastID:
		return hrpc.Reply{Exception: exceptionInvalidCall, Message: fmt.Sprintf("expect responseId to be %d, but get %d", c.lastID, id)}
	}
	for f := range request.Repeated(requestAsk) {
		if f.Message().Message(askSize).Int(sizeMemory, 0) > 1<<20 {
			return hrpc.Reply{Exception: exceptionInvalidPrefix + "ResourceRequestException"}
		}
	}
	if !c.batching && hasField(request, handlerTest().Filter(func(f wire.Field) bool { return strings.Contains(string(f.Raw), "-2") })) {
		return hrpc.Reply{Exception: "org.apache.hadoop.yarn.exceptions.YarnException", Message: refusedPlacement + ": " + refusedUpdate}
	}
	c.requests = append(c.requests, request)
	for f := range request.Repeated(requestScheduling) {
		s, count := readPlacementKind(f.Message()).slot, f.Message().Message(schedulingSizing).Int(sizingCount, 0)
		if c.batching {
			count += c.rows[s].Int(askCount, 0)
		} else if request.Bytes(requestAsk) != nil {
			break
		}
		c.rows[s] = intField(askCount, count).WithBytes(askSize, f.Message().Message(schedulingSizing).Message(sizingSize))
	}
	for f := range request.Repeated(requestAsk) {
		if ask := f.Message(); ask.Text(askPlace) == anyNode {
			c.rows[slot{ask.Message(askPriority).Int(1, 0), ask.Int(askRequestID, noRequestID), guaranteed}] = ask
		}
	}
	for f := range request.Repeated(requestRelease) {
		if number := readContainerID(f.Message()).number; c.running[number] != "" {
			c.kill(number, exitAborted)
		}
	}
	for f := range request.Message(requestBlacklist).Fields {
		c.blacklist[string(f.Bytes)] = f.Number == blacklistAdditions
	}
	c.lastID++
	c.lastReply = slices.Concat(c.news, c.extraReply, slices.Concat(intField(replyID, c.lastID), intField(replyClusterNodes, int64(len(c.nodes)))))
	c.news = nil
	return hrpc.Reply{Body: c.lastReply}
}
