package mesos

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	// longestAbsence is how long the tasks of a framework that has no subscription are followed.
	longestAbsence = 10 * time.Minute
	// lastCalls is how long the calls of a subscription that has ended are still guarded.
	lastCalls = 10 * time.Second
)

var (
	// Some frameworks put their command line in their name.
	firstWord = regexp.MustCompile(`[\w.-]{1,32}`)
	notInName = regexp.MustCompile(`[^\w.-]`)
)

func workloadName(frameworkName, id string) string {
	return Name + "/" + cmp.Or(firstWord.FindString(frameworkName), "framework") + "-" + notInName.ReplaceAllString(id[:min(len(id), 64)], "-")
}

// list follows a SUBSCRIBED event. A framework that comes back keeps its tasks.
func (f *Front) list(s *subscription, id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.framework = f.frameworkLocked(id, workloadName(s.info.Name, id))
	s.framework.subscription, f.subscriptions[s.id] = s, s
	if s.framework.expiry != nil {
		s.framework.expiry.Stop()
	}
	f.options.Log.Info("framework subscribed", "workload", s.framework.name, "master", s.address.Host)
	if s.info.FailoverTimeout == 0 {
		f.options.Log.Warn("the framework has no failover_timeout: the master ends its tasks if its connection breaks, as in a restart of the proxy",
			"workload", s.framework.name)
	}
}

func (f *Front) unlist(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The master may not know yet that the stream has ended, and still take its ACCEPTs.
	time.AfterFunc(lastCalls, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.subscriptions[s.id] == s {
			delete(f.subscriptions, s.id)
		}
	})
	fw := s.framework
	if fw == nil || fw.subscription != s {
		return
	}
	if fw.subscription = nil; !f.stopping.Load() { // or the state is yet to be saved
		f.awaitLocked(fw, time.Duration(min(s.info.FailoverTimeout, longestAbsence.Seconds())*float64(time.Second)))
	}
}

func (f *Front) frameworkLocked(id, name string) *framework {
	if f.frameworks[id] == nil {
		f.frameworks[id] = newFramework(id, name, &f.options)
	}
	return f.frameworks[id]
}

func (f *Front) awaitLocked(fw *framework, patience time.Duration) {
	fw.loseSight()
	fw.expiry = time.AfterFunc(patience, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if fw.subscription == nil && f.frameworks[fw.id] == fw {
			f.forgetLocked(fw)
		}
	})
}

func (f *Front) forgetLocked(fw *framework) {
	if fw.expiry != nil {
		fw.expiry.Stop()
	}
	delete(f.frameworks, fw.id)
	maps.DeleteFunc(f.subscriptions, func(_ string, s *subscription) bool { return s.framework == fw })
	fw.mu.Lock()
	tasks := slices.Collect(maps.Values(fw.tasks))
	fw.mu.Unlock()
	fw.report(tasks, admission.Gone)
}

// Snapshot is empty, since the core's starts name all that there is to find again.
func (f *Front) Snapshot() (json.RawMessage, error) { return json.RawMessage("{}"), nil }

// Restore takes up the tasks of an earlier process. Their agents repeat each update until it is acknowledged.
func (f *Front) Restore(_ json.RawMessage, starts []admission.RestoredStart) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, saved := range starts {
		f.frameworkLocked(saved.Worker.Scope, saved.Workload).restore(&task{
			id: saved.Worker.ID, template: saved.Trial.Variant, agent: saved.Node, start: saved.Start, hasRun: !saved.RunningSince.IsZero(),
		})
	}
	for _, fw := range f.frameworks {
		f.awaitLocked(fw, longestAbsence)
	}
	return nil
}
