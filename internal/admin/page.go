package admin

import (
	"embed"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin/history"
)

// maxCards bounds the workloads on the page. Its filter finds the others.
const maxCards = 50

//go:embed page
var pageFiles embed.FS

// A view is all that the page shows. It is no part of the API, and changes with page/api.js.
type view struct {
	// Now is the proxy's clock, since the browser's may be wrong.
	Now         time.Time `json:"now"`
	StepSeconds float64   `json:"step_seconds"`
	Observing   bool      `json:"observing"`
	Trusted     bool      `json:"trusted"`
	TakesToken  bool      `json:"takes_token"`
	TraceUI     string    `json:"trace_ui,omitempty"`
	Notices     []Notice  `json:"notices,omitempty"`
	// Scope and Groups are set on the page of many proxies.
	Scope  string  `json:"scope,omitempty"`
	Groups []Group `json:"groups,omitempty"`
	// Workload is the one name that was asked for, if any.
	Workload string `json:"workload,omitempty"`
	// Total and Held count all workloads, and Matching those that were asked for.
	Total    int    `json:"total"`
	Held     int    `json:"held"`
	Matching int    `json:"matching"`
	Cards    []card `json:"cards,omitempty"`
}

type card struct {
	Found
	// Report is nil in a list of many proxies' workloads.
	*history.Report
	Fault   string `json:"fault,omitempty"`
	Limited bool   `json:"limited"`
}

// newView has a card for each of the most urgent workloads that the query asks for.
func newView(all []Found, query url.Values) view {
	v := view{Now: time.Now(), StepSeconds: history.Step.Seconds(), Workload: query.Get("workload"), Total: len(all)}
	filter := strings.ToLower(query.Get("filter"))
	var matching []*Found
	for i := range all {
		w := &all[i]
		if w.Held() {
			v.Held++
		}
		if w.Name == v.Workload || v.Workload == "" && strings.Contains(strings.ToLower(w.Name), filter) {
			matching = append(matching, w)
		}
	}
	slices.SortStableFunc(matching, func(a, b *Found) int { return ByUrgency(a.Workload, b.Workload) })
	v.Matching = len(matching)
	for _, w := range matching[:min(v.Matching, maxCards)] {
		v.Cards = append(v.Cards, card{Found: *w, Fault: w.Fault(), Limited: w.Limited()})
	}
	return v
}

func (h *handler) view(w http.ResponseWriter, r *http.Request, trusted bool) {
	health, statuses := h.Health(), h.Core.Statuses()
	all := make([]Found, len(statuses))
	for i, status := range statuses {
		all[i] = Found{Workload: h.describe(status, trusted), Observing: health.Observing}
	}
	v := newView(all, r.URL.Query())
	v.Observing, v.Trusted, v.TakesToken, v.Notices = health.Observing, trusted, h.TokenFile != "", notices(health, trusted)
	if trusted {
		v.TraceUI = strings.TrimRight(h.TraceUI, "/")
	}
	for i := range v.Cards {
		report := h.history.Read(v.Cards[i].Name)
		if !trusted {
			report = history.Report{Chart: report.Chart}
		}
		v.Cards[i].Report = &report
	}
	writeJSON(w, v)
}
