package kube

import (
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/proxy"
)

// MayCreate picks, from their heads alone, all the requests that a Front might guard.
func MayCreate(r *http.Request) bool {
	t, ok := targetOf(r.URL.Path)
	return ok && (r.Method == http.MethodPost && t.name == "" || t.isApply(r))
}

// FindParkedIn is for a front that sees only creates, and so no sign of a manager that waits for
// its parked pods. The namespace "" stands for all.
func (f *Front) FindParkedIn(namespaces []string) {
	for _, namespace := range namespaces {
		if namespace != "" {
			f.notice(namespace)
			continue
		}
		f.running.Go(f.lot.NoticeEverywhere)
		f.running.Go(f.jobLot.NoticeEverywhere)
	}
}

// Passage sets up a proxy that guards nothing, and adds no credentials.
func Passage(config *rest.Config) (proxy.Config, error) {
	u, err := newUpstream(config)
	if err != nil {
		return proxy.Config{}, err
	}
	return proxy.Config{Upstream: u.url, Front: passage{}, Transport: u.forward, UpgradeTransport: u.upgrade}, nil
}

type passage struct{}

func (passage) IsCreate(*http.Request) bool                  { return false }
func (passage) NewCreate(*http.Request, []byte) proxy.Create { return proxy.Create{} }
func (passage) Error(status int, message string) *proxy.Answer {
	return statusAnswer(status, message, nil)
}
