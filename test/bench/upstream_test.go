package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/test/loopback"
)

// batchPause lets a watch's events gather between two writes.
const batchPause = 10 * time.Millisecond

// An upstream answers as an API server would, from forms. It stores nothing, because a
// real one takes so long over a create that it would hide the proxies.
type upstream struct {
	forms

	story   []form // what the watch tells of each new pod
	buffers sync.Pool

	ready chan struct{} // there are frames

	mu     sync.Mutex
	frames []byte // the events that the watch has yet to send
	lists  int
}

func newUpstream(f forms, story ...form) *upstream {
	return &upstream{forms: f, story: story, ready: make(chan struct{}, 1)}
}

// servePlain serves HTTP/1.1, which every peer speaks, and returns the URL.
func (u *upstream) servePlain(tb testing.TB) string {
	tb.Helper()
	server := httptest.NewServer(u)
	tb.Cleanup(server.Close)
	return server.URL
}

// serveTLS serves HTTP/2 over TLS, as an API server does, and returns the URL.
func serveTLS(tb testing.TB, handler http.Handler) string {
	tb.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.EnableHTTP2 = loopback.Cert(tb).ServerTLS(), true
	server.StartTLS()
	tb.Cleanup(server.Close)
	return server.URL
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPost:
		u.serveCreate(w, r)
	case r.URL.Path != podsPath: // a probe
	case r.FormValue("watch") == "true":
		u.serveWatch(w, r)
	default:
		u.serveList(w, r)
	}
}

func (u *upstream) serveCreate(w http.ResponseWriter, r *http.Request) {
	buffer, ok := u.buffers.Get().(*[8 << 10]byte)
	if !ok {
		buffer = new([8 << 10]byte)
	}
	defer u.buffers.Put(buffer)
	if n, _ := io.ReadFull(r.Body, buffer[:]); n != len(u.create) {
		http.Error(w, "the body is not the one that was sent", http.StatusBadRequest)
		return
	}
	id := u.create.read(buffer[:])
	if r.URL.Path == podsPath {
		u.tell(id, u.story...)
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.Header().Set("Content-Length", strconv.Itoa(len(u.created)))
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(u.created.appendTo(buffer[:0], id)) // the caller checks what it gets
}

// tell sends events about a pod to the watch, of which there is one.
func (u *upstream) tell(id podID, events ...form) {
	for _, event := range events {
		u.mu.Lock()
		u.frames = event.appendTo(u.frames, id)
		u.mu.Unlock()
		select {
		case u.ready <- struct{}{}:
		default:
		}
	}
}

func (u *upstream) serveList(w http.ResponseWriter, r *http.Request) {
	u.mu.Lock()
	if r.FormValue("labelSelector") != "rmproxy/parked" { // which is no watch's
		u.lists++
	}
	u.mu.Unlock()
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"PodList","metadata":{"resourceVersion":"1"}}`)
}

// wantNoRelist fails the test if a second list, being empty, has made a proxy drop its pods.
func (u *upstream) wantNoRelist(tb testing.TB) {
	tb.Helper()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lists > 1 {
		tb.Fatal("a watch broke, so the proxy no longer follows its pods")
	}
}

func (u *upstream) serveWatch(w http.ResponseWriter, r *http.Request) {
	seconds, _ := strconv.Atoi(r.FormValue("timeoutSeconds"))
	end := time.After(time.Duration(seconds) * time.Second)
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-u.ready:
		case <-end:
			return
		case <-r.Context().Done():
			return
		}
		time.Sleep(batchPause)
		u.mu.Lock()
		frames := u.frames
		u.frames = nil
		u.mu.Unlock()
		_, _ = w.Write(frames) // Flush has the error too
	}
}
