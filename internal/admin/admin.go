// Package admin serves operators: health, metrics, the status page, and each workload's state.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/gorilla/mux"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin/history"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// contentPolicy lets the page load from and talk to its own origin alone, and keeps it out of frames.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Options are what the admin routes are made from. Only Core and Log are required.
type Options struct {
	Core *admission.Core
	// TokenFile holds the token that gives a remote caller the rights of a local one.
	TokenFile string
	// SharedHost says that other users may be on loopback. They are refused all that tells of a
	// workload, and with OwnMetrics the metrics too.
	SharedHost, OwnMetrics bool
	// TraceUI is the address of Jaeger's pages.
	TraceUI string
	Metrics http.Handler
	Health  func() admission.Health
	Log     *slog.Logger
	// Store returns once the core's present state would outlast a kill.
	Store func(context.Context) error
}

type handler struct {
	Options
	guard   *guard
	history *history.Recorder
}

// New returns the admin routes. The page's history begins with this call.
func New(options Options) (http.Handler, error) {
	guard, err := newGuard(options.TokenFile, options.Log)
	if err != nil {
		return nil, err
	}
	guard.sharedHost = options.SharedHost
	if options.Health == nil {
		options.Health = func() admission.Health { return admission.Health{} }
	}
	h := &handler{Options: options, guard: guard, history: new(history.Recorder)}
	h.Core.AddObserver(h.history)

	// Paths are not cleaned, because a YARN application's name can hold anything.
	router := mux.NewRouter().SkipClean(true)
	get := func(path string, serve http.HandlerFunc) {
		router.Handle(path, serve).Methods(http.MethodGet, http.MethodHead)
	}
	// A sidecar's readiness is its pod's, so neither depends on a breaker or the upstream.
	get("/{probe:healthz|readyz}", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	if h.Metrics != nil {
		get("/metrics", h.metrics())
	}
	get("/", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pageFiles, "page/index.html") })
	get("/page/view", guard.identifyOr(h.view, h.lockedView))
	get(`/page/{file:\w+\.\w+}`, http.FileServerFS(pageFiles).ServeHTTP)
	get("/api/v1/workloads", guard.identify(h.list))
	router.Handle("/api/v1/workloads/{name:(?s:.+)}/{action:reset|pause|resume}", guard.require(h.act)).Methods(http.MethodPost)
	return withHeaders(http.NewCrossOriginProtection().Handler(router)), nil
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

var actions = map[string]func(*admission.Workload){
	"reset":  (*admission.Workload).Reset,
	"pause":  (*admission.Workload).Pause,
	"resume": (*admission.Workload).Resume,
}

// Workloads is the answer of GET /api/v1/workloads.
type Workloads struct {
	Workloads []Workload             `json:"workloads"`
	Fleet     *admission.FleetStatus `json:"fleet,omitempty"`
	Notices   []Notice               `json:"notices,omitempty"`
}

// ByUrgency orders workloads by how much they need an operator, and then by name.
func ByUrgency(a, b Workload) int {
	rank := func(w Workload) int {
		inOutage := w.State == breaker.Open || w.State == breaker.Recovering // it goes to and fro, and should keep its place
		return slices.Index([]bool{w.State == breaker.Exhausted, inOutage, w.State == breaker.Paused, w.Held(), w.AtFault != "", true}, true)
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name))
}

func (h *handler) list(w http.ResponseWriter, _ *http.Request, trusted bool) {
	health := h.Health()
	fleet := health.Fleet
	if fleet != nil && !trusted {
		fleet = new(*fleet)
		fleet.Cause, fleet.News = "", admission.News{} // they name the store, and nodes
	}
	writeJSON(w, Workloads{Workloads: h.workloads(trusted), Fleet: fleet, Notices: notices(health, trusted)})
}

func (h *handler) act(w http.ResponseWriter, r *http.Request) {
	name, action := mux.Vars(r)["name"], mux.Vars(r)["action"]
	workload, ok := h.Core.Find(name)
	if !ok {
		http.Error(w, fmt.Sprintf("no workload is named %q", name), http.StatusNotFound)
		return
	}
	h.Log.Info("operator's request", "action", action, "workload", name, "peer", r.RemoteAddr)
	if action == "reset" && workload.Status().State == breaker.Paused {
		h.history.ResetInPause(name)
	}
	actions[action](workload)
	if h.Store != nil {
		if err := h.Store(r.Context()); err != nil {
			http.Error(w, fmt.Sprintf("the %s is in force, but a restart may undo it: %v", action, err), http.StatusInternalServerError)
			return
		}
	}
	writeJSON(w, h.describe(workload.Status(), true))
}

func writeJSON[T Workloads | Workload | view](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
