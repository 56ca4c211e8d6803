package scheduler

import (
	"maps"
	"slices"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// A master follows AMRMClient's rules: it sends only the rows that it has touched, repeats
// a call whose link broke, and on being told that it is not registered resends everything.
type master struct {
	call hrpc.Invoke
	// forgetful never removes a request that was met; idle never replaces a worker.
	forgetful, idle bool
	launchFails     bool
	// places sends scheduling requests: for its total, or if onlyLosses for what it has newly come to lack.
	places, onlyLosses bool
	lacks              map[int64]int

	id        int64
	target    map[int64]int // workers, by memory
	table     map[int64]int
	touched   map[int64]bool
	workers   map[int64]int64 // memory by container number
	blacklist []string
	extra     wire.Message // for the next heartbeat
	unsent    []byte

	surplus    int
	requestIDs map[int64]bool
	exceptions []hrpc.Reply
	lastReply  wire.Message
}

func newMaster(call hrpc.Invoke) *master {
	return &master{
		call: call, target: map[int64]int{}, table: map[int64]int{}, touched: map[int64]bool{},
		workers: map[int64]int64{}, requestIDs: map[int64]bool{}, lacks: map[int64]int{},
	}
}

func askFor(place string, memory int64, count int) wire.Message {
	return messageField(requestAsk, messageField(askPriority, intField(1, 1)), textField(askPlace, place),
		messageField(askSize, intField(sizeMemory, memory)), intField(askCount, int64(count)), intField(askRequestID, 0))
}

func placementFor(memory int64, count int) wire.Message {
	return messageField(requestScheduling, messageField(schedulingPriority, intField(1, 1)), textField(schedulingTags, "worker"),
		messageField(schedulingSizing, intField(sizingCount, int64(count)), messageField(sizingSize, intField(sizeMemory, memory))))
}

func (m *master) want(n int, memory int64) {
	m.target[memory] += n
	m.ask(n, memory)
}

func (m *master) ask(n int, memory int64) {
	m.table[memory] += n
	m.touched[memory] = m.touched[memory] || !m.places || n >= 0
	m.lacks[memory] += max(n, 0)
}

func (m *master) count(memory int64) (n int) {
	for _, size := range m.workers {
		if size == memory {
			n++
		}
	}
	return n
}

func (m *master) register() wire.Message {
	reply, err := m.call(hrpc.Call{Protocol: protocolName, Method: methodRegister})
	if err != nil || reply.Exception != "" {
		m.exceptions = append(m.exceptions, reply)
	}
	m.id = 0
	for memory, count := range m.table {
		m.touched[memory], m.lacks[memory] = count > 0, count
	}
	for _, name := range m.blacklist {
		m.extra = append(m.extra, messageField(requestBlacklist, textField(blacklistAdditions, name))...)
	}
	response, _ := wire.Parse(reply.Body)
	return response
}

func (m *master) heartbeat() {
	if m.unsent == nil {
		request := append(slices.Clone(m.extra), intField(requestID, m.id)...)
		for _, memory := range slices.Sorted(maps.Keys(m.touched)) {
			switch {
			case !m.touched[memory]:
			case m.onlyLosses:
				request = append(request, placementFor(memory, m.lacks[memory])...)
			case m.places:
				request = append(request, placementFor(memory, m.table[memory])...)
			default:
				request = append(request, askFor(anyNode, memory, m.table[memory])...)
			}
		}
		clear(m.lacks)
		m.unsent, m.extra, m.touched = request, nil, map[int64]bool{}
	}
	reply, err := m.call(hrpc.Call{Protocol: protocolName, Method: methodAllocate, Body: m.unsent})
	if err != nil {
		return
	}
	m.unsent = nil
	switch reply.Exception {
	case "":
		m.lastReply, _ = wire.Parse(reply.Body)
		m.handle(m.lastReply)
	case exceptionNotRegistered:
		m.register()
	default:
		m.exceptions = append(m.exceptions, reply)
	}
}

func (m *master) handle(response wire.Message) {
	m.id = response.Int(replyID, 0)
	for f := range response.Repeated(replyGranted) {
		container := f.Message()
		identity, memory := container.Message(containerIdentity), container.Message(4).Int(sizeMemory, 0)
		m.requestIDs[container.Int(containerRequestID, noRequestID)] = true
		needed := m.count(memory) < m.target[memory]
		switch {
		case !needed:
			m.surplus++
		case m.launchFails:
			m.ask(0, memory) // removes one request and adds one
		case !m.forgetful:
			m.ask(-1, memory)
		}
		if needed && !m.launchFails {
			m.workers[readContainerID(identity).number] = memory
		} else {
			m.extra = append(m.extra, messageField(requestRelease, identity)...)
		}
	}
	for f := range response.Repeated(replyCompleted) {
		number := readContainerID(f.Message().Message(statusContainer)).number
		if memory, ok := m.workers[number]; ok {
			delete(m.workers, number)
			if !m.idle {
				m.ask(1, memory)
			}
		}
	}
}
