package kube

import (
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// An HTTP/2 window is how far the server may run ahead of a caller, and so what one who stops reading
	// makes the proxy hold. Go's default is 4 MiB.
	wideWindow, narrowWindow = 256 << 10, 16 << 10
	// So many streams, and as many other reads, have a wide one at a time.
	maxWide = 32
)

// windows sends further reads over connections with narrow windows. So callers who stop reading cannot
// fill the memory, and none need be cut off or refused. Watches last, and must not take the places of lists.
type windows struct {
	wide, narrow    *http.Transport
	streams, others *semaphore.Weighted
}

func newWindows(wide *http.Transport) *windows {
	narrow := wide.Clone()
	narrow.HTTP2.MaxReceiveBufferPerStream = narrowWindow
	return &windows{wide, narrow, semaphore.NewWeighted(maxWide), semaphore.NewWeighted(maxWide)}
}

func (w *windows) RoundTrip(r *http.Request) (*http.Response, error) {
	places := w.others
	if query := r.URL.RawQuery; strings.Contains(query, "watch=") || strings.Contains(query, "follow=") {
		places = w.streams
	}
	switch {
	case r.Method != http.MethodGet:
		return w.wide.RoundTrip(r)
	case !places.TryAcquire(1):
		return w.narrow.RoundTrip(r)
	}
	response, err := w.wide.RoundTrip(r)
	if err != nil {
		places.Release(1)
		return nil, err
	}
	response.Body = &wideBody{ReadCloser: response.Body, places: places}
	return response, nil
}

func (w *windows) CloseIdleConnections() {
	w.wide.CloseIdleConnections()
	w.narrow.CloseIdleConnections()
}

type wideBody struct {
	io.ReadCloser
	places  *semaphore.Weighted
	release sync.Once
}

func (b *wideBody) Close() error {
	b.release.Do(func() { b.places.Release(1) })
	return b.ReadCloser.Close()
}
