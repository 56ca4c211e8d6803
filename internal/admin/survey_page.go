package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"

	"github.com/rmproxy/rmproxy/internal/admin/history"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const (
	maxPodsInABanner = 3
	// pastTimeout leaves time to answer the page without a workload's past.
	pastTimeout = 2 * time.Second
)

// A Surveyor reaches the proxies of a cluster, each by its pod's NAMESPACE/NAME.
type Surveyor interface {
	// Latest returns a survey that is a few seconds old at most.
	Latest(context.Context) (Survey, error)
	Past(ctx context.Context, pod, workload string) (Past, error)
	Order(ctx context.Context, pod, workload, action string) (Workload, error)
}

// Past is what a proxy's own page knows beyond the API. That of another release may lack any of it.
type Past struct {
	TraceUI string     `json:"trace_ui"`
	Cards   []pastCard `json:"cards"`
}

type pastCard struct {
	Name string `json:"name"`
	history.Report
}

// ErrNotDone marks an order that is known to have had no effect. After any other error it may have.
var ErrNotDone = errors.New("nothing was changed")

// NewSurveyPage returns the status page for many proxies. It trusts every caller.
func NewSurveyPage(surveyor Surveyor) http.Handler {
	router, p := mux.NewRouter().SkipClean(true), surveyPage{surveyor}
	router.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pageFiles, "page/index.html") })
	router.HandleFunc("/page/view", p.view)
	router.Handle(`/page/{file:\w+\.\w+}`, http.FileServerFS(pageFiles))
	router.HandleFunc("/api/v1/workloads/{name:(?s:.+)}/{action:reset|pause|resume}", p.act).Methods(http.MethodPost)
	return withHeaders(http.NewCrossOriginProtection().Handler(router))
}

type surveyPage struct{ Surveyor }

func (p surveyPage) view(w http.ResponseWriter, r *http.Request) {
	survey, err := p.Latest(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	v := newView(survey.Workloads, r.URL.Query())
	v.Trusted, v.Scope, v.Groups, v.Notices = true, survey.Scope, survey.Groups, survey.Notices(maxPodsInABanner)
	for _, w := range survey.Workloads {
		if w.Observing && w.Held() {
			v.Held--
		}
	}
	for i := range v.Cards {
		v.Cards[i].Fault = cmp.Or(sharedFault(survey.Groups, v.Cards[i].Workload), v.Cards[i].Fault)
	}
	if v.Workload != "" {
		p.addPast(r.Context(), &v)
	}
	writeJSON(w, v)
}

// sharedFault corrects a sidecar, which sees one workload and so blames that. An image is the template's anyway.
func sharedFault(groups []Group, w Workload) string {
	for _, g := range groups {
		if w.AtFault == blame.Template.String() && g.Kind != "image" && slices.Contains(w.Suspects, g.Suspect) && !slices.Contains(w.BarredNodes, g.Name) {
			return fmt.Sprintf("probably the %s %s, which %d workloads fail for", g.Kind, g.Name, len(g.Workloads))
		}
	}
	return ""
}

// addPast leaves a card as it is if its proxy gives no answer, which the next survey will report.
func (p surveyPage) addPast(ctx context.Context, v *view) {
	ctx, cancel := context.WithTimeout(ctx, pastTimeout)
	defer cancel()
	for i, c := range v.Cards {
		past, err := p.Past(ctx, c.Pod, c.Name)
		at := slices.IndexFunc(past.Cards, func(own pastCard) bool { return own.Name == c.Name })
		if err != nil || at < 0 {
			continue
		}
		v.Cards[i].Report = &past.Cards[at].Report
		if strings.HasPrefix(past.TraceUI, "http://") || strings.HasPrefix(past.TraceUI, "https://") { // a job's pod has chosen it
			v.TraceUI = past.TraceUI
		}
	}
}

func (p surveyPage) act(w http.ResponseWriter, r *http.Request) {
	switch workload, err := p.Order(r.Context(), r.URL.Query().Get("pod"), mux.Vars(r)["name"], mux.Vars(r)["action"]); {
	case errors.Is(err, ErrNotDone):
		http.Error(w, err.Error(), http.StatusConflict)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		writeJSON(w, workload)
	}
}
