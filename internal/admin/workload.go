package admin

import (
	"fmt"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// A Workload is one entry of GET /api/v1/workloads, and the answer to a change.
type Workload struct {
	admission.Status
	admission.Evidence
}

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
	return Workload{Status: status, Evidence: h.Core.Evidence(status)}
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
