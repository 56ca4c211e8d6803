package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin/history"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// A Workload is one entry of GET /api/v1/workloads, and the answer to a change.
type Workload struct {
	admission.Status
	admission.Evidence
	// Limit is the limiter's rule that holds starts back, once it has refused one or parked a pod.
	Limit string `json:"limit,omitempty"`
	// Suspects are for trusted callers alone.
	Suspects []Suspect `json:"suspects,omitempty"`
}

// A Suspect is an image, a node or a quota that a workload's starts fail for, and others' may too.
type Suspect struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Limited says that the breaker is closed and a limit holds starts back all the same.
func (w Workload) Limited() bool {
	return w.State == breaker.Closed && (w.Limit != "" || w.Waiting > 0)
}

// Failing says that failed starts hold it back, or will after a resume.
func (w Workload) Failing() bool {
	return !slices.Contains([]breaker.State{breaker.Closed, breaker.Paused}, cmp.Or(w.AfterResume, w.State))
}

// Held says that anything at all holds starts back.
func (w Workload) Held() bool { return w.State != breaker.Closed || w.Limited() || w.Parked > 0 }

// Fault is AtFault in plain words, which name no node.
func (w Workload) Fault() string {
	switch w.AtFault {
	case blame.Template.String():
		if w.AtCreate {
			return "its creates, which fail; no other workload is known to share the fault"
		}
		return "its template: such workers fail to start, and no bad node explains it"
	case blame.Node.String():
		return "a bad node: workers fail there, and run elsewhere"
	case blame.Namespace.String():
		return "the namespace: a quota, a webhook or the like refuses the creates of several workloads"
	case blame.Server.String():
		return "the API server, which answers creates with an error or not at all"
	default:
		return w.AtFault
	}
}

// describe is the one way from the core to a caller, so that no route shows a stranger too much.
func (h *handler) describe(status admission.Status, trusted bool) Workload {
	if !trusted {
		status.LastFailure, status.BarredNodes = "", nil
	}
	past := h.history.Outline(status.Name)
	w := Workload{Status: status, Evidence: h.Core.Evidence(status)}
	w.Limit = cmp.Or(h.fullCap(w), past.Limit)
	// The core knows when an outage began, even over a restart, but not a pause or a spent budget.
	if w.State != breaker.Closed && (w.HeldSince.IsZero() || !past.HeldSince.IsZero() && past.HeldSince.Before(w.HeldSince)) {
		w.HeldSince = past.HeldSince.Round(time.Millisecond)
	}
	if trusted {
		w.Suspects = suspects(w, past)
	}
	return w
}

func suspects(w Workload, past history.Outline) (all []Suspect) {
	for _, node := range w.BarredNodes {
		all = append(all, Suspect{"node", node})
	}
	if !w.Failing() {
		return all
	}
	if namespace, _, _ := strings.Cut(w.Name, "/"); past.Quota != "" {
		past.Quota = namespace + "/" + past.Quota
	}
	for _, s := range []Suspect{{"node", past.Node}, {"image", past.Image}, {"quota", past.Quota}} {
		if s.Name != "" && !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

func (h *handler) workloads(trusted bool) []Workload {
	statuses := h.Core.Statuses()
	all := make([]Workload, len(statuses))
	for i, status := range statuses {
		all[i] = h.describe(status, trusted)
	}
	return all
}

// fullCap names the cap that keeps pods parked, if one does. It may have refused nothing.
func (h *handler) fullCap(w Workload) string {
	if w.Parked == 0 {
		return ""
	}
	workload, ok := h.Core.Find(w.Name)
	if !ok {
		return ""
	}
	switch policy := workload.Policy(); {
	case policy.MaxLive > 0 && w.Starting+w.Running >= policy.MaxLive:
		return fmt.Sprintf("limiter.max_live = %d workers are starting or running", policy.MaxLive)
	case policy.MaxStarting > 0 && w.Starting >= policy.MaxStarting:
		return fmt.Sprintf("limiter.max_starting = %d workers are not yet running", policy.MaxStarting)
	default:
		return ""
	}
}
