package mesos

import (
	"context"
	"net"
	"path/filepath"
	"strconv"
	"testing"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/extras/scheduler/callrules"
	"github.com/mesos/mesos-go/api/v1/lib/extras/scheduler/controller"
	"github.com/mesos/mesos-go/api/v1/lib/extras/store"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/events"

	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/sealed"
)

// Drun runs DPark's drun, which speaks JSON through PyMesos and tries each task until it finishes.
// It listens on every address, and refuses to run as root.
func Drun(tb testing.TB, master string, tasks int) *process.Process {
	tb.Helper()
	_, port, _ := net.SplitHostPort(master)
	return process.StartFor(tb, sealed.Process(tb, process.Spec{Name: "drun", Dir: tb.TempDir(), Args: []string{
		"unshare", "--map-user=nobody", python(tb), filepath.Join(filepath.Dir(python(tb)), "scheduler.py"),
		"--master", master, "--tasks", strconv.Itoa(tasks), "--retry", "1000000", "echo", Secret,
	}}, port))
}

// Msh builds mesos-go's msh, which speaks protobuf and runs one command.
func Msh(tb testing.TB) string {
	tb.Helper()
	path, err := process.BuildPackage(tb.TempDir(), "github.com/mesos/mesos-go/api/v1/cmd/msh", nil, "-race")
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// Keep runs a framework on mesos-go's client, in protobuf, that replaces each worker at once until the test ends.
func Keep(tb testing.TB, master string, workers int) {
	tb.Helper()
	id := store.NewInMemorySingleton()
	caller := callrules.WithFrameworkID(store.GetIgnoreErrors(id)).
		Caller(httpsched.NewCaller(httpcli.New(httpcli.Endpoint("http://" + master + "/api/v1/scheduler"))))
	size, live, launched := v1.Resources{resources.NewCPUs(1).Resource, resources.NewMemory(64).Resource}, 0, 0
	onOffers := func(ctx context.Context, e *scheduler.Event) error {
		for _, offer := range e.GetOffers().GetOffers() {
			var tasks []v1.TaskInfo
			for cpus, _ := resources.CPUs(offer.Resources...); cpus >= 1 && live < workers; cpus-- {
				live, launched = live+1, launched+1
				name := "worker-" + strconv.Itoa(launched)
				tasks = append(tasks, v1.TaskInfo{
					Name: name, TaskID: v1.TaskID{Value: name}, AgentID: offer.AgentID, Resources: size, Command: &v1.CommandInfo{Value: new("true")},
				})
			}
			if err := calls.CallNoData(ctx, caller, calls.Accept(calls.OfferOperations{calls.OpLaunch(tasks...)}.WithOffers(offer.ID))); err != nil {
				return err
			}
		}
		return nil
	}
	onUpdate := func(ctx context.Context, e *scheduler.Event) error {
		if status := e.GetUpdate().GetStatus(); status.GetState() == v1.TASK_RUNNING {
			return nil
		}
		live--
		return calls.CallNoData(ctx, caller, calls.Revive())
	}
	ended := make(chan struct{})
	tb.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		_ = controller.Run(tb.Context(), &v1.FrameworkInfo{User: "nobody", Name: "keeper", FailoverTimeout: new(600.0)}, caller,
			controller.WithFrameworkID(store.GetIgnoreErrors(id)),
			controller.WithEventHandler(events.Handlers{
				scheduler.Event_SUBSCRIBED: controller.TrackSubscription(id, 0),
				scheduler.Event_OFFERS:     events.HandlerFunc(onOffers),
				scheduler.Event_UPDATE:     controller.AckStatusUpdates(caller).AndThen().HandleF(onUpdate),
			}.Otherwise(events.NoopHandler.HandleEvent)))
	}()
}
