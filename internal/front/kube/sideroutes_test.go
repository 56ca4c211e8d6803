package kube

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sideRoutes adds Events and logs to the simulated cluster.
type sideRoutes struct {
	mu            sync.Mutex
	fault         fault
	log           func() string
	stored, wrote []corev1.Event
}

func (f *fixture) serveSideRoutes() *sideRoutes {
	s := &sideRoutes{}
	f.setFault(s.serve)
	return s
}

func (s *sideRoutes) serve(w http.ResponseWriter, r *http.Request) bool {
	s.mu.Lock()
	fault, log, stored := s.fault, s.log, slices.Clone(s.stored)
	s.mu.Unlock()
	switch isEvents := strings.HasSuffix(r.URL.Path, "/events"); {
	case fault != nil && fault(w, r):
	case isEvents && r.Method == http.MethodGet:
		answerJSON(w, http.StatusOK, corev1.EventList{TypeMeta: metav1.TypeMeta{Kind: "EventList", APIVersion: "v1"}, Items: stored})
	case isEvents:
		body, _ := io.ReadAll(r.Body)
		event, _ := decode(r.Header, body, &corev1.Event{})
		s.edit(func() { s.wrote = append(s.wrote, *event) })
	case strings.HasSuffix(r.URL.Path, "/log") && log != nil:
		_, _ = io.WriteString(w, log())
	default:
		return false
	}
	return true
}

func (s *sideRoutes) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *sideRoutes) set(fault fault)          { s.edit(func() { s.fault = fault }) }
func (s *sideRoutes) setLog(log func() string) { s.edit(func() { s.log = log }) }
func (s *sideRoutes) record(e corev1.Event)    { s.edit(func() { s.stored = append(s.stored, e) }) }

func (s *sideRoutes) written() (events []corev1.Event) {
	s.edit(func() { events = slices.Clone(s.wrote) })
	return events
}

func answerJSON[T metav1.Status | corev1.EventList](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
