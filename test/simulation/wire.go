package simulation

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// latestWrite is how long after its error a write may be carried out. An API server gives up after 34 s.
	latestWrite = 30 * time.Second
	// longestWay is what a request or an answer takes with no fault.
	longestWay = 5 * time.Millisecond
)

// serveAPI is the API server as one life of the proxy meets it, with the faults of the way there.
func (w *world) serveAPI(l *life, rw http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/events"), strings.HasSuffix(r.URL.Path, "/log"):
		http.NotFound(rw, r)
		return
	case r.URL.Query().Has("watch"):
		w.serveWatch(rw, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	what := r.Method + " " + r.URL.RequestURI()
	w.mu.Lock()
	create := w.requestOfLocked(r)
	w.checkSentLocked(create, body)
	f := w.pickLocked(lostAnswer, lostRequest, lateWrite, slowRequest, serverError, throttle)
	there, back := between(w.random, 0, longestWay), between(w.random, 0, longestWay)
	if create != nil {
		what += " " + create.name
	} else if f == lateWrite && r.Method != http.MethodPatch {
		f = none
	}
	if f == slowRequest {
		there = between(w.random, 0, 4*time.Second)
	}
	if w.noteLocked("proxy asks", what); r.Method == http.MethodGet {
		w.noteLookUpLocked(path.Base(r.URL.Path), there+back)
	}
	if f != lostAnswer {
		w.hitLocked(f, what)
	}
	if f == lateWrite {
		late := r.Clone(context.WithoutCancel(r.Context()))
		w.after(between(w.random, 0, []time.Duration{time.Second, latestWrite}[w.random.IntN(2)]), func() {
			w.carryOutLocked(late, body)
			w.noteUnansweredLocked(create)
		})
	}
	w.mu.Unlock()

	time.Sleep(there)
	switch f {
	case lostRequest:
		panic(http.ErrAbortHandler)
	case lateWrite:
		refuse(rw, apierrors.NewTimeoutError("request did not complete in time", 0))
	case serverError:
		refuse(rw, apierrors.NewInternalError(errors.New("etcdserver: leader changed")))
	case throttle:
		refuse(rw, apierrors.NewTooManyRequests("too many requests", 1))
	default:
		w.answer(l, rw, r, body, f == lostAnswer, back)
	}
}

func (w *world) answer(l *life, rw http.ResponseWriter, r *http.Request, body []byte, loses bool, delay time.Duration) {
	w.mu.Lock()
	create, stored := w.requestOfLocked(r), w.carryOutLocked(r, body)
	version := w.version
	if r.Method == http.MethodGet {
		w.noteLookUpLocked(path.Base(r.URL.Path), delay)
	}
	w.mu.Unlock()
	if create != nil || r.Method == http.MethodPatch {
		select {
		case w.written <- struct{}{}:
		default:
		}
	}
	time.Sleep(delay)
	w.locked(func() {
		switch {
		case w.proxy != l:
			w.noteUnansweredLocked(create)
		case loses:
			w.noteUnansweredLocked(create)
			w.hitLocked(lostAnswer, r.Method+" "+r.URL.RequestURI())
		default:
			w.noteListLocked(r.URL.Query().Get("labelSelector"), version)
		}
	})
	if loses {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(rw.Header(), stored.Header())
	rw.WriteHeader(stored.Code)
	_, _ = rw.Write(stored.Body.Bytes())
}

// requestOfLocked is nil for all but a manager's create.
func (w *world) requestOfLocked(r *http.Request) *request {
	id, err := strconv.Atoi(r.Header.Get(requestHeader))
	if err != nil {
		return nil
	}
	return w.requests[id]
}

func (w *world) carryOutLocked(r *http.Request, body []byte) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	w.carrying = w.requestOfLocked(r)
	defer func() { w.carrying = nil }()
	if strings.HasPrefix(r.URL.Path, "/apis/batch/") {
		w.serveJobsLocked(answer, r, body)
	} else {
		copied := *r
		copied.Body = io.NopCloser(bytes.NewReader(body))
		w.cluster.ServeHTTP(answer, &copied)
	}
	return answer
}
