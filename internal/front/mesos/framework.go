package mesos

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	// Further tasks, and those with a longer id than the master allows, are not followed.
	maxTasks, maxTaskID = 50_000, 255
	taskKey             = attribute.Key("rmproxy.task")
)

// A framework is one job, across its subscriptions.
type framework struct {
	id, name string
	options  *Options

	// The front's lock guards these.
	subscription *subscription
	expiry       *time.Timer

	mu    sync.Mutex
	tasks map[string]*task // by id
	pace  pace
}

type task struct {
	id, template, agent string
	start               *admission.Start
	launchedAt          time.Time
	hasRun              bool
}

func newFramework(id, name string, options *Options) *framework {
	return &framework{id: id, name: name, options: options, tasks: map[string]*task{}, pace: newPace()}
}

func (fw *framework) workload() (*admission.Workload, error) {
	w, err := fw.options.Core.Workload(fw.name, admission.Generic)
	if err == nil {
		w.Steer(fw.options.Steering) // it may be new
	}
	return w, err
}

// serials are the words in which the names of siblings differ: numbers and ids.
var serials = regexp.MustCompile(`\b[[:xdigit:]]{4}\b|[[:xdigit:]]*\d[[:xdigit:]]*`)

// template is the task's image, which is its group, and then its name.
func (t taskInfo) template() string {
	images := []string{
		cmp.Or(t.Container.Docker.Image, t.Container.Mesos.Image.Docker.Name),
		cmp.Or(t.Executor.Container.Docker.Image, t.Executor.Container.Mesos.Image.Docker.Name),
	}
	return front.Variant(images) + ":" + front.Variant([]string{serials.ReplaceAllString(t.Name, "0")})
}

// launch adopts the tasks of an ACCEPT, and returns those that are new.
func (fw *framework) launch(ctx context.Context, w *admission.Workload, infos []taskInfo) (tasks []*task) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	for _, info := range infos {
		if fw.tasks[info.ID.Value] != nil || len(fw.tasks) >= maxTasks || info.ID.Value == "" || len(info.ID.Value) > maxTaskID {
			continue
		}
		t := &task{id: info.ID.Value, template: info.template(), agent: fw.pace.agents[info.Agent.Value].hostname}
		demand := w.Demand(t.template)
		demand.Set(1) // which tells the core of a replacement
		t.start = demand.Adopt()
		demand.Set(0)
		t.start.TraceUnder(trace.SpanContextFromContext(ctx), taskKey.String(t.id))
		t.start.Report(admission.Event{Phase: admission.Placed, Node: t.agent})
		t.start.NoteWorker(admission.Worker{Front: Name, Scope: fw.id, ID: t.id})
		fw.followLocked(t)
		tasks = append(tasks, t)
	}
	for _, t := range tasks {
		t.start.AwaitNote()
	}
	trace.SpanFromContext(ctx).SetName("ACCEPT")
	trace.SpanFromContext(ctx).SetAttributes(admission.WorkloadKey.String(fw.name))
	fw.pace.forgetTemplates(w.Policy().Breaker.Window)
	return tasks
}

func (fw *framework) restore(t *task) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	if refused := fw.tasks[t.id]; refused != nil { // its ACCEPT failed, and was sent again just before a kill
		fw.reportLocked(refused, admission.Event{Phase: admission.Gone})
	}
	fw.followLocked(t)
}

func (fw *framework) followLocked(t *task) {
	fw.tasks[t.id] = t
	fw.pace.launched(t)
}

func (fw *framework) update(status taskStatus) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	if t := fw.tasks[status.Task.Value]; t != nil {
		if news, ok := t.news(status); ok {
			fw.reportLocked(t, news)
		}
		if fw.tasks[t.id] == nil { // once it is acknowledged, nothing tells of it again
			t.start.NoteEnd()
			t.start.AwaitNote()
		}
	}
}

// report gives the same news of each task, unless an update has overtaken it.
func (fw *framework) report(tasks []*task, phase admission.Phase) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	for _, t := range tasks {
		if fw.tasks[t.id] == t && (phase == admission.Gone || !t.hasRun) {
			fw.reportLocked(t, admission.Event{Phase: phase})
		}
	}
}

// loseSight stops the deadlines, since an update that the master makes while no stream is open is lost.
func (fw *framework) loseSight() {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	for _, t := range fw.tasks {
		if !t.hasRun {
			t.start.Report(admission.Event{Phase: admission.Unseen})
		}
	}
}

func (fw *framework) reportLocked(t *task, news admission.Event) {
	t.start.Report(news)
	if news.Phase == admission.Running && !t.hasRun {
		t.hasRun = true
		fw.pace.ran(t)
	}
	if news.Phase >= admission.Failed || t.start.Unfollowed() {
		delete(fw.tasks, t.id)
		fw.pace.ended(t, news)
	}
}

func (fw *framework) revived() {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	fw.pace.revived()
}

// choose says which offers the framework gets, and for how long the master should keep the others from it.
func (fw *framework) choose(offers []offer) (keep []bool, refuseFor time.Duration) {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	fw.pace.see(offers)
	w, err := fw.workload()
	if err != nil {
		return slices.Repeat([]bool{true}, len(offers)), 0
	}
	return fw.pace.choose(w, w.Steer(fw.options.Steering), offers)
}
