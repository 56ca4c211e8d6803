package admin

import (
	"fmt"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// A Notice is a banner on the page, and a line in `rmproxy status`. Its words may change
// in any release, but not its kind.
type Notice struct {
	Kind    string `json:"kind"`
	Warning bool   `json:"warning"`
	Title   string `json:"title"`
	Text    string `json:"text"`
	// Detail is for trusted callers alone.
	Detail string `json:"detail,omitempty"`
}

func (n Notice) String() string { return strings.TrimSpace(n.Title + " " + n.Text + " " + n.Detail) }

// notices lists what concerns the whole proxy.
func notices(health admission.Health, trusted bool) []Notice {
	var all []Notice
	add := func(applies bool, n Notice) {
		if !trusted {
			n.Detail = ""
		}
		if applies {
			all = append(all, n)
		}
	}
	add(health.Bypass != "", Notice{Kind: "bypassed", Warning: true, Title: "Workers are being created without the proxy.", Text: health.Bypass})
	add(health.WatchesDown > 0, Notice{
		Kind: "watch-down", Warning: true, Title: "A watch is down.",
		Text: fmt.Sprintf("Starts that fail go unseen on %d of %d watches. Traffic still passes.",
			health.WatchesDown, health.WatchesDown+health.WatchesUp),
	})
	add(health.ReloadError != "", Notice{
		Kind: "reload-failed", Warning: true, Title: "The last reload failed.", Text: "The old configuration is still in force.", Detail: health.ReloadError,
	})
	add(health.StateError != "", Notice{
		Kind: "state-unwritable", Warning: true, Title: "The state file cannot be written.",
		Text: "A restart would lose recent cool-downs, budgets and pauses.", Detail: health.StateError,
	})
	add(health.Fleet != nil, fleetNotice(health.Fleet))
	if f := health.Fleet; f != nil {
		add(len(f.News.Nodes)+len(f.News.Images) > 0, newsNotice(f.News))
	}
	add(health.Standby, Notice{
		Kind: "standby", Title: "This pod stands by.", Text: fmt.Sprintf("The gateway's workloads are with the pod in charge, %q.", health.InCharge),
	})
	add(health.Observing, Notice{
		Kind: "observe-mode", Title: "Observe mode.", Text: "Nothing is held, parked or refused: states and refusals show what enforcing would have done.",
	})
	add(!trusted, Notice{Kind: "read-only", Title: "Read-only view.", Text: "Causes, nodes and changes need loopback or the admin token."})
	return all
}

func fleetNotice(f *admission.FleetStatus) Notice {
	switch {
	case f == nil:
		return Notice{}
	case f.Shared:
		return Notice{Kind: "fleet-shared", Title: "Fleet limit.", Text: fmt.Sprintf(
			"All proxies in the fleet %s share %.6g starts a second, with a burst of %d.", f.Name, f.Rate, f.Burst)}
	default:
		return Notice{Kind: "fleet-fallback", Warning: true, Title: "The fleet's store does not answer.", Detail: f.Cause, Text: fmt.Sprintf(
			"Until it does, this proxy allows %.6g starts a second, whatever the rest of the fleet %s does.", f.FallbackRate, f.Name)}
	}
}
