package mesos

import (
	"bufio"
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// A message is one of mesos-go's, whose generated code is the reference for both encodings.
type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
	json.Marshaler
	json.Unmarshaler
}

var codecs = []codec{jsonCodec{}, protobufCodec{}}

func encode(c codec, m message) []byte {
	marshal := m.Marshal
	if c == (jsonCodec{}) {
		marshal = m.MarshalJSON
	}
	data, err := marshal()
	if err != nil {
		panic(err)
	}
	return data
}

func decode(t *testing.T, c codec, data []byte, m message) {
	t.Helper()
	unmarshal := m.Unmarshal
	if c == (jsonCodec{}) {
		unmarshal = m.UnmarshalJSON
	}
	if err := unmarshal(data); err != nil {
		t.Errorf("%v in %q", err, data)
	}
}

func frame(record []byte) []byte {
	var framed bytes.Buffer
	_ = writeRecord(&framed, record)
	return framed.Bytes()
}

func unframe(from *bufio.Reader) ([]byte, error) {
	size, err := readSize(from)
	if err != nil {
		return nil, err
	}
	return readRecord(from, size)
}

func offersEvent(agents ...string) *scheduler.Event {
	e := &scheduler.Event{Type: scheduler.Event_OFFERS, Offers: &scheduler.Event_Offers{}}
	for _, agent := range agents {
		e.Offers.Offers = append(e.Offers.Offers, v1.Offer{ID: v1.OfferID{Value: "offer-" + agent}, AgentID: v1.AgentID{Value: "id-" + agent}, Hostname: agent})
	}
	return e
}

func updateEvent(status v1.TaskStatus) *scheduler.Event {
	return &scheduler.Event{Type: scheduler.Event_UPDATE, Update: &scheduler.Event_Update{Status: status}}
}

func TestCallsAreReadInBothEncodings(t *testing.T) {
	docker := &v1.ContainerInfo{Type: v1.ContainerInfo_DOCKER.Enum(), Docker: &v1.ContainerInfo_DockerInfo{Image: "a"}}
	native := &v1.ContainerInfo{Type: v1.ContainerInfo_MESOS.Enum(), Mesos: &v1.ContainerInfo_MesosInfo{
		Image: &v1.Image{Type: v1.Image_DOCKER.Enum(), Docker: &v1.Image_Docker{Name: "b"}},
	}}
	task := v1.TaskInfo{Name: "n", TaskID: v1.TaskID{Value: "t"}, AgentID: v1.AgentID{Value: "s"}, Container: docker, Executor: &v1.ExecutorInfo{Container: native}}
	want := taskInfo{Name: "n", ID: id{"t"}, Agent: id{"s"}}
	want.Container.Docker.Image, want.Executor.Container.Mesos.Image.Docker.Name = "a", "b"
	task.Data = make([]byte, 10_000)
	for _, c := range codecs {
		body := encode(c, calls.Accept(calls.OfferOperations{calls.OpLaunch(task), calls.OpLaunchGroup(v1.ExecutorInfo{}, task)}.WithOffers(v1.OfferID{Value: "o"})))
		got := c.readCall(body).Accept.Operations
		if diff := cmp.Diff([]taskInfo{want, want}, append(got[0].Launch.Tasks, got[1].LaunchGroup.Group.Tasks...)); diff != "" {
			t.Errorf("%T: %s", c, diff)
		}
		if got := c.callType(body[:200]) + c.callType(encode(c, calls.Revive())); got != acceptCall+reviveCall {
			t.Errorf("%T: the types are %s", c, got)
		}
		subscribe := encode(c, calls.Subscribe(&v1.FrameworkInfo{ID: &v1.FrameworkID{Value: "i"}, Name: "f", FailoverTimeout: new(1.5)}))
		if got := c.readCall(subscribe).Subscribe.FrameworkInfo; got != (frameworkInfo{id{"i"}, "f", 1.5}) {
			t.Errorf("%T: the framework is %v", c, got)
		}
	}
}

func TestTypeOfAJSONCallIsFoundWhereverItStands(t *testing.T) {
	for head, want := range map[string]bool{
		`{"accept": {"offer_ids": [{"val`:                            true,
		`{"accept": {}, "framework_id": {}, "type": "ACCEPT"}`:       true,
		"\r\n{ \"framework_id\" : {\"type\": 1},\"type\":\"ACCEPT\"": true,
		`{"accept": {}, "framework_id": {"va`:                        true,
		`{"accept": {}, "type": "ACC`:                                true,
		`{"accept": null, "type": "DECLINE"}`:                        false,
		`{"message": {"data": "ACCEPT`:                               false,
		`{"type": "ACCEPT_INVERSE_OFFERS"}`:                          false,
		``:                                                           false,
	} {
		if got := (jsonCodec{}).callType([]byte(head)); (got == acceptCall) != want {
			t.Errorf("%s is a %q", head, got)
		}
	}
}

func TestOffersAreKeptWholeAndDeclined(t *testing.T) {
	for _, c := range codecs {
		var kept scheduler.Event
		decode(t, c, c.keepOffers(encode(c, offersEvent("a", "b", "c")), []bool{true, false, true}), &kept)
		if !kept.Equal(offersEvent("a", "c")) {
			t.Errorf("%T: kept %v", c, &kept)
		}
		var decline scheduler.Call
		decode(t, c, c.decline("f\"", []id{{"a"}, {"b"}}, 1500*time.Millisecond), &decline)
		want := calls.Decline(v1.OfferID{Value: "a"}, v1.OfferID{Value: "b"}).With(calls.Framework("f\""), calls.RefuseSeconds(1500*time.Millisecond))
		if !decline.Equal(want) {
			t.Errorf("%T: sent %v", c, &decline)
		}
	}
}

func TestNamesOfStatesAndReasonsAreMesos(t *testing.T) {
	for number, name := range v1.TaskState_name {
		if states[uint64(number)] != name {
			t.Errorf("state %d is %q, want %s", number, states[uint64(number)], name)
		}
	}
	for _, r := range reasons {
		if name := v1.TaskStatus_Reason_name[int32(r.number)]; name != r.name {
			t.Errorf("reason %d is %s, want %q", r.number, r.name, name)
		}
	}
}

func TestWhatAnUpdateMeans(t *testing.T) {
	const secret = "s3cr3t"
	status := func(state v1.TaskState, source v1.TaskStatus_Source, reason v1.TaskStatus_Reason, message string) v1.TaskStatus {
		return v1.TaskStatus{State: &state, Source: &source, Reason: &reason, Message: new(message + " " + secret)}
	}
	unhealthy := status(v1.TASK_KILLED, v1.SOURCE_EXECUTOR, 0, "")
	unhealthy.Healthy = new(false)
	for _, tc := range []struct {
		status v1.TaskStatus
		phase  admission.Phase
		text   string
	}{
		{status(v1.TASK_RUNNING, v1.SOURCE_MASTER, v1.REASON_RECONCILIATION, ""), admission.Running, ""},
		{status(v1.TASK_FINISHED, v1.SOURCE_EXECUTOR, 0, ""), admission.Succeeded, ""},
		{status(v1.TASK_FAILED, v1.SOURCE_EXECUTOR, 0, "Command exited with status 127"), admission.Failed, "TaskFailed: exit status 127 (agent a)"},
		{status(v1.TASK_FAILED, v1.SOURCE_AGENT, v1.REASON_CONTAINER_LIMITATION_MEMORY, ""), admission.Failed, "OOMKilled: the task ended as TASK_FAILED (agent a)"},
		{status(v1.TASK_ERROR, v1.SOURCE_MASTER, v1.REASON_TASK_INVALID, "Task has duplicate ID"), admission.Failed, "TaskInvalid: its id is in use"},
		{status(v1.TASK_FAILED, v1.SOURCE_MASTER, v1.REASON_RECONCILIATION, ""), admission.Failed, "TaskFailed: the task ended as TASK_FAILED (agent a)"},
		{unhealthy, admission.Failed, "Unhealthy: it failed its health check (agent a)"},
		{status(v1.TASK_KILLED, v1.SOURCE_EXECUTOR, 0, ""), admission.GivenUp, "KilledBeforeReady: its framework killed it, and launched another (agent a)"},
		{status(v1.TASK_KILLED, v1.SOURCE_AGENT, v1.REASON_AGENT_DRAINING, ""), admission.Gone, ""},
		{status(v1.TASK_LOST, v1.SOURCE_MASTER, v1.REASON_INVALID_OFFERS, ""), admission.Gone, ""},
		{status(v1.TASK_LOST, v1.SOURCE_AGENT, v1.REASON_CONTAINER_PREEMPTED, ""), admission.Gone, ""},
		{status(v1.TASK_UNREACHABLE, v1.SOURCE_MASTER, v1.REASON_AGENT_REMOVED, ""), admission.Gone, ""},
	} {
		for _, c := range codecs {
			news, _ := (&task{agent: "a"}).news(c.readEvent(encode(c, updateEvent(tc.status))).Update.Status)
			if news.Phase != tc.phase || news.Cause.Text != tc.text || tc.text != "" && !strings.Contains(news.Cause.Detail, secret) {
				t.Errorf("%T: %v gives %+v, want phase %d and %q", c, &tc.status, news, tc.phase, tc.text)
			}
		}
	}
}

func TestSiblingsShareATemplate(t *testing.T) {
	template := func(name string) string { return taskInfo{Name: name}.template() }
	for a, b := range map[string]string{
		"task 3/8": "task 12/8", "taskmanager-00001": "taskmanager-00102",
		"web.0b9e3f1c-abcd-11eb-8529-0242ac130003": "web.77aa01ff-12cd-11eb-bfde-0242ac130003",
	} {
		if template(a) != template(b) || template(a) == template("other "+a) {
			t.Errorf("%q and %q should be siblings, and no others", a, b)
		}
	}
}

func FuzzEvent(f *testing.F) {
	for _, c := range codecs {
		f.Add(frame(encode(c, offersEvent("a", "b"))))
		f.Add(frame(encode(c, calls.Accept(calls.OfferOperations{calls.OpLaunch(v1.TaskInfo{})}.WithOffers()))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := unframe(bufio.NewReader(bytes.NewReader(data)))
		if err != nil {
			return
		}
		for _, c := range codecs {
			c.callType(record)
			c.readCall(record)
			if offers := c.readEvent(record).Offers.Offers; len(offers) > 0 {
				keep := make([]bool, len(offers))
				keep[0] = true
				if kept := c.readEvent(c.keepOffers(bytes.Clone(record), keep)).Offers.Offers; len(kept) != 1 {
					t.Errorf("%T: kept %v of %v", c, kept, offers)
				}
			}
		}
	})
}
