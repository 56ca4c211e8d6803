package server

import (
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/rmproxy/rmproxy/proxy"
)

const (
	// usualHeaderBytes holds a token and the other headers of any Kubernetes client.
	usualHeaderBytes = 8 << 10
	// fieldCost is what a header takes beside its text, in the request and in its copy for the upstream.
	fieldCost = 200
)

// requests bounds those in progress, of which one HTTP/2 connection carries many, and their headers.
type requests struct {
	places, headerBytes *semaphore.Weighted
	tooMany, tooLarge   string
}

func newRequests(places, headerBytes int) *requests {
	return &requests{
		places: semaphore.NewWeighted(int64(places)), headerBytes: semaphore.NewWeighted(int64(headerBytes)),
		tooMany:  fmt.Sprintf("rmproxy: at most %d requests may be in progress", places),
		tooLarge: fmt.Sprintf("rmproxy: the large headers of requests in progress are limited to %d bytes in all", headerBytes),
	}
}

func (q *requests) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !q.places.TryAcquire(1) {
			refuse(w, q.tooMany)
			return
		}
		defer q.places.Release(1)
		if excess := int64(headerCost(r) - usualHeaderBytes); excess > 0 {
			if !q.headerBytes.TryAcquire(excess) {
				refuse(w, q.tooLarge)
				return
			}
			defer q.headerBytes.Release(excess)
		}
		next.ServeHTTP(w, r)
	})
}

func headerCost(r *http.Request) int {
	n := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			n += len(name) + len(value) + fieldCost
		}
	}
	return n
}

// refuse answers in plain text, as an overloaded Kubernetes API server does.
func refuse(w http.ResponseWriter, cause string) {
	w.Header().Set("Retry-After", "1")
	w.Header().Set(proxy.DecisionHeader, "queue-full")
	http.Error(w, cause, http.StatusTooManyRequests)
}
