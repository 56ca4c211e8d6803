package mesos

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/resources"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
)

const (
	// StartTime is how long a task takes to run, or to fail.
	StartTime = 500 * time.Millisecond
	// repeatEvery is the wait for an update's acknowledgement, as a real agent's first one is.
	repeatEvery = 10 * time.Second
)

// An agent stands in for a real one, which would change this machine's cgroups. It speaks libprocess
// with the master: each message of messages.proto is a POST to /RECIPIENT/NAME. It runs nothing.
type agent struct {
	ctx       context.Context
	cluster   *Cluster
	name, pid string

	// The cluster's lock guards these.
	id      string
	acks    map[string]chan struct{} // by the update's uuid
	streams map[*Launch]*sync.Mutex  // held while one of the task's updates is unacknowledged
	resumed chan struct{}            // closed, and replaced, when a framework has subscribed again
}

func startAgent(tb testing.TB, c *Cluster, name string, tasks int) {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", net.JoinHostPort(loopback.Host, "0"))
	if err != nil {
		tb.Fatal(err)
	}
	a := &agent{ctx: tb.Context(), cluster: c, name: name, pid: "slave(1)@" + listener.Addr().String(), resumed: make(chan struct{})}
	a.acks, a.streams = map[string]chan struct{}{}, map[*Launch]*sync.Mutex{}
	server := &http.Server{Handler: a}
	go func() { _ = server.Serve(listener) }()
	tb.Cleanup(func() { _ = server.Close() })

	const forExecutors = 0.5
	info, err := (&v1.AgentInfo{Hostname: name, Resources: []v1.Resource{
		resources.NewCPUs(float64(tasks) + forExecutors).Resource, resources.NewMemory(64 << 10).Resource, resources.NewDisk(1 << 10).Resource,
	}}).Marshal()
	if err != nil {
		tb.Fatal(err)
	}
	registration := wire.Message{}.Append(1, info).Append(2, []byte("1.11.0"))
	for capability := range int64(3) { // the three of roles and reservations
		registration = registration.Append(4, wire.Message{}.WithInt(1, capability+1))
	}
	await.For(tb, name+" to register", time.Minute, func() bool {
		a.send("master", "RegisterSlaveMessage", registration)
		c.mu.Lock()
		defer c.mu.Unlock()
		return a.id != ""
	})
}

func (a *agent) send(recipient, name string, message wire.Message) {
	request, _ := http.NewRequestWithContext(a.ctx, http.MethodPost, "http://"+a.cluster.Address+"/"+recipient+"/mesos.internal."+name, bytes.NewReader(message))
	request.Header.Set("Libprocess-From", a.pid)
	if response, err := http.DefaultClient.Do(request); err == nil {
		_ = response.Body.Close()
	}
}

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m := wire.Message(body)
	w.WriteHeader(http.StatusAccepted)
	a.cluster.mu.Lock()
	defer a.cluster.mu.Unlock()
	switch strings.TrimPrefix(path.Base(r.URL.Path), "mesos.internal.") {
	case "SlaveRegisteredMessage":
		a.id = m.Message(1).Text(1)
	case "PingSlaveMessage":
		observer, _, _ := strings.Cut(r.Header.Get("Libprocess-From"), "@")
		go a.send(observer, "PongSlaveMessage", nil)
	case "RunTaskMessage":
		a.launchLocked(m.Message(2), m.Message(4))
	case "RunTaskGroupMessage":
		for task := range m.Message(3).Repeated(1) {
			a.launchLocked(m.Message(1), task.Message())
		}
	case "StatusUpdateAcknowledgementMessage":
		if acknowledged := a.acks[m.Text(4)]; acknowledged != nil {
			close(acknowledged)
			a.cluster.updates--
			delete(a.acks, m.Text(4))
		}
	case "UpdateFrameworkMessage":
		close(a.resumed)
		a.resumed = make(chan struct{})
	case "KillTaskMessage":
		for l := range a.streams {
			if l.Running && l.framework == m.Message(1).Text(1) && l.Task == m.Message(2).Text(1) {
				l.Running = false
				go a.update(l, v1.TaskStatus{State: v1.TASK_KILLED.Enum(), Source: v1.SOURCE_EXECUTOR.Enum()})
			}
		}
	case "ShutdownFrameworkMessage":
		for l := range a.streams {
			l.Running = l.Running && l.framework != m.Message(1).Text(1)
		}
	}
}

func (a *agent) launchLocked(framework, task wire.Message) {
	c := a.cluster
	l := &Launch{Task: task.Message(2).Text(1), Agent: a.name, agent: a, framework: framework.Message(3).Text(1)}
	c.launches, a.streams[l] = append(c.launches, l), new(sync.Mutex)
	fails := c.broken(a.name)
	time.AfterFunc(StartTime, func() {
		c.mu.Lock()
		l.Failed, l.Running = fails, !fails
		c.mu.Unlock()
		if !fails {
			a.update(l, v1.TaskStatus{State: v1.TASK_RUNNING.Enum(), Source: v1.SOURCE_EXECUTOR.Enum()})
			return
		}
		a.update(l, v1.TaskStatus{
			State: v1.TASK_FAILED.Enum(), Source: v1.SOURCE_AGENT.Enum(), Reason: v1.REASON_CONTAINER_LAUNCH_FAILED.Enum(),
			Message: new("Failed to launch container: Failed to fetch all URIs for container '" + Secret + "': exited with status 1"),
		})
	})
}

func (a *agent) finish(l *Launch) {
	a.cluster.mu.Lock()
	defer a.cluster.mu.Unlock()
	if l.Running {
		l.Running = false
		go a.update(l, v1.TaskStatus{State: v1.TASK_FINISHED.Enum(), Source: v1.SOURCE_EXECUTOR.Enum()})
	}
}

// update repeats a status until the framework has acknowledged it. As a real agent does, it repeats it at once
// for a framework that has come back.
func (a *agent) update(l *Launch, status v1.TaskStatus) {
	status.UUID, status.TaskID = make([]byte, 16), v1.TaskID{Value: l.Task}
	_, _ = rand.Read(status.UUID)
	status.UUID[6] = 0x40 // version 4
	acknowledged := make(chan struct{})
	a.cluster.mu.Lock()
	status.AgentID = &v1.AgentID{Value: a.id}
	a.acks[string(status.UUID)] = acknowledged
	a.cluster.updates++
	stream := a.streams[l]
	a.cluster.mu.Unlock()

	stream.Lock()
	defer stream.Unlock()
	encoded, _ := status.Marshal()
	id := func(value string) []byte { return wire.Message{}.Append(1, []byte(value)) }
	update := wire.Message{}.Append(1, id(l.framework)).Append(3, id(status.AgentID.Value)).Append(4, encoded).
		AppendFloat(5, float64(time.Now().Unix())).Append(6, status.UUID)
	for {
		a.cluster.mu.Lock()
		resumed := a.resumed
		a.cluster.mu.Unlock()
		a.send("master", "StatusUpdateMessage", wire.Message{}.Append(1, update).Append(2, []byte(a.pid)))
		select {
		case <-time.After(repeatEvery):
		case <-resumed:
		case <-acknowledged:
			return
		case <-a.ctx.Done():
			return
		}
	}
}
