package mesos

import (
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// The numbers are those of mesos.proto and scheduler.proto, under include/mesos/v1.

const (
	callFramework, callType, callSubscribe, callAccept, callDecline = 1, 2, 3, 4, 5
	eventSubscribed, eventOffers, eventUpdate                       = 2, 3, 5
	typeDecline                                                     = 4
)

var (
	callTypes = map[uint64]string{3: acceptCall, 5: reviveCall}
	sources   = map[uint64]string{0: sourceMaster}
	states    = map[uint64]string{
		0: "TASK_STARTING", 1: "TASK_RUNNING", 2: "TASK_FINISHED", 3: "TASK_FAILED", 4: "TASK_KILLED", 5: "TASK_LOST", 6: "TASK_STAGING",
		7: "TASK_ERROR", 8: "TASK_KILLING", 9: "TASK_DROPPED", 10: "TASK_UNREACHABLE", 11: "TASK_GONE", 12: "TASK_GONE_BY_OPERATOR", 13: "TASK_UNKNOWN",
	}
)

type protobufCodec struct{}

func (protobufCodec) mediaType() string { return "application/x-protobuf" }

func (protobufCodec) callType(head []byte) string { return enum(head, callType, callTypes) }

func (protobufCodec) readCall(body []byte) (c call) {
	info := wire.Message(body).Message(callSubscribe).Message(1)
	c.Subscribe.FrameworkInfo = frameworkInfo{ID: readID(info, 3), Name: info.Text(2), FailoverTimeout: info.Float(4)}
	for field := range wire.Message(body).Message(callAccept).Repeated(2) {
		var o operation
		o.Launch.Tasks = readTasks(field.Message().Message(2))
		o.LaunchGroup.Group.Tasks = readTasks(field.Message().Message(7).Message(2))
		c.Accept.Operations = append(c.Accept.Operations, o)
	}
	return c
}

func readTasks(list wire.Message) (tasks []taskInfo) {
	for field := range list.Repeated(1) {
		m := field.Message()
		task := taskInfo{Name: m.Text(1), ID: readID(m, 2), Agent: readID(m, 3), Container: readContainer(m.Message(9))}
		task.Executor.Container = readContainer(m.Message(5).Message(11))
		tasks = append(tasks, task)
	}
	return tasks
}

func readContainer(m wire.Message) (c container) {
	c.Docker.Image = m.Message(3).Text(1)
	c.Mesos.Image.Docker.Name = m.Message(5).Message(1).Message(3).Text(1)
	return c
}

func (protobufCodec) readEvent(record []byte) (e event) {
	m := wire.Message(record)
	e.Subscribed.FrameworkID, e.Subscribed.HeartbeatSeconds = readID(m.Message(eventSubscribed), 1), m.Message(eventSubscribed).Float(2)
	for field := range m.Message(eventOffers).Repeated(1) {
		o := field.Message()
		e.Offers.Offers = append(e.Offers.Offers, offer{ID: readID(o, 1), Agent: readID(o, 3), Hostname: o.Text(4)})
	}
	status := m.Message(eventUpdate).Message(1)
	e.Update.Status = taskStatus{Task: readID(status, 1), State: enum(status, 2, states), Message: status.Text(4), Source: enum(status, 9, sources)}
	if number, ok := status.Uint(10); ok {
		e.Update.Status.Reason = reasonNumbered(number)
	}
	if healthy, ok := status.Uint(8); ok {
		e.Update.Status.Healthy = new(healthy != 0)
	}
	return e
}

func (protobufCodec) keepOffers(record []byte, keep []bool) []byte {
	others, kept := wire.Message(record).Select(func(f wire.Field) bool { return f.Number != eventOffers }), record[:0]
	for field := range wire.Message(record).Message(eventOffers).Repeated(1) {
		if keep[0] {
			kept = append(kept, field.Raw...)
		}
		keep = keep[1:]
	}
	return others.Append(eventOffers, kept)
}

func (protobufCodec) decline(frameworkID string, offers []id, refuseFor time.Duration) []byte {
	var decline wire.Message
	for _, offer := range offers {
		decline = decline.Append(1, writeID(offer.Value))
	}
	decline = decline.Append(2, wire.Message{}.AppendFloat(1, refuseFor.Seconds()))
	return wire.Message{}.Append(callFramework, writeID(frameworkID)).WithInt(callType, typeDecline).Append(callDecline, decline)
}

func readID(m wire.Message, number wire.Number) id { return id{m.Message(number).Text(1)} }

func writeID(value string) wire.Message { return wire.Message{}.Append(1, []byte(value)) }

func enum(m wire.Message, number wire.Number, names map[uint64]string) string {
	if value, ok := m.Uint(number); ok {
		return names[value]
	}
	return ""
}
