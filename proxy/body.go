package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// maxBodyBytes is also the limit of a Kubernetes API server.
	maxBodyBytes = 3 << 20
	// Each create in progress has a place with room for a usual pod and its headers. The
	// rest comes out of maxBufferedBytes, so large or slow creates cannot crowd the others out.
	maxPlaces        = 4096
	placeBytes       = 16 << 10
	maxBufferedBytes = 32 << 20
	// A group gets a quarter of each, since no create counts for less than minGroupCharge.
	maxGroupBytes  = maxBufferedBytes / 4
	minGroupCharge = maxBufferedBytes / maxPlaces
	bodyTimeout    = 30 * time.Second
	// maxTrustedLength is no more than what a connection's own buffers take.
	maxTrustedLength = 8 << 10
)

var (
	errTooLarge    = fmt.Errorf("the body of a create is limited to %d bytes", maxBodyBytes)
	errBuffersFull = fmt.Errorf("the creates in progress are limited to %d bytes in all", maxBufferedBytes)
	errPlacesFull  = errors.New("creates may be in progress")
	errGroupFull   = fmt.Errorf("one workload's creates in progress are limited to %d, with %d bytes", maxGroupBytes/minGroupCharge, maxGroupBytes)
)

// readBody reads a create's body, which counts as buffered until release is called. With
// an error it returns all that it has read.
func (p *Proxy) readBody(w http.ResponseWriter, r *http.Request) (body []byte, release func(), err error) {
	if r.ContentLength > maxBodyBytes {
		return nil, func() {}, errTooLarge
	}
	if !p.places.TryAcquire(1) {
		return nil, func() {}, fmt.Errorf("at most %d %w", p.maxPlaces, errPlacesFull)
	}
	reader := &meteredReader{from: r.Body, proxy: p, head: headBytes(r)}
	if !reader.charge() {
		return nil, reader.release, errBuffersFull
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	if body, err = readAll(reader, r.ContentLength); err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
	return body, reader.release, err
}

// readAll is io.ReadAll, in one allocation if the claimed length is true and that of a usual pod.
func readAll(r io.Reader, claimed int64) ([]byte, error) {
	if claimed <= 0 || claimed > maxTrustedLength {
		return io.ReadAll(r)
	}
	body := make([]byte, 0, claimed+1) // so that a read can tell of the end
	for len(body) < cap(body) {
		n, err := r.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; err == io.EOF {
			return body, nil
		} else if err != nil {
			return body, err
		}
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(body), r))
}

// refuseBody answers a create that cannot be held, unless it may pass unguarded.
func (p *Proxy) refuseBody(w http.ResponseWriter, r *http.Request, read []byte, err error) (refused bool) {
	full := errors.Is(err, errBuffersFull) || errors.Is(err, errPlacesFull) || errors.Is(err, errGroupFull)
	if (full || errors.Is(err, errTooLarge)) && p.lenient != nil && p.lenient() {
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(read), r.Body))
		p.reverse.ServeHTTP(w, r)
		return false
	}
	var answer *Answer
	switch {
	case errors.Is(err, errTooLarge):
		answer = p.front.Error(http.StatusRequestEntityTooLarge, fmt.Sprintf("rmproxy: %v", err))
	case full:
		answer = p.front.Error(http.StatusTooManyRequests, fmt.Sprintf("rmproxy: %v", err))
		answer.Header.Set("Retry-After", "1")
		answer.Header.Set(DecisionHeader, "queue-full")
	case errors.Is(err, os.ErrDeadlineExceeded):
		answer = p.front.Error(http.StatusRequestTimeout,
			fmt.Sprintf("rmproxy: the body of the create did not arrive within %v", bodyTimeout))
	default:
		answer = p.front.Error(http.StatusBadRequest, fmt.Sprintf("rmproxy: reading the body of the create: %v", err))
	}
	_ = write(w, r, answer, "")
	return true
}

// meteredReader charges bytes as they arrive, so that a claimed length reserves nothing.
type meteredReader struct {
	from                io.Reader
	proxy               *Proxy
	head, body, charged int
}

func (m *meteredReader) Read(b []byte) (int, error) {
	n, err := m.from.Read(b)
	if m.body += n; m.body > maxBodyBytes {
		return n, errTooLarge
	}
	if !m.charge() {
		return n, errBuffersFull
	}
	return n, err
}

// charge reports whether there is room for what the create's own place does not hold.
func (m *meteredReader) charge() bool {
	if more := m.head + m.body - placeBytes - m.charged; more > 0 {
		if !m.proxy.buffered.TryAcquire(int64(more)) {
			return false
		}
		m.charged += more
	}
	return true
}

func (m *meteredReader) release() {
	m.proxy.buffered.Release(int64(m.charged))
	m.proxy.places.Release(1)
}

func headBytes(r *http.Request) int {
	n := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			n += len(name) + len(value)
		}
	}
	return n
}

// A groupCount is of something that each Create.Group has a limit on.
type groupCount struct {
	limit int

	mu    sync.Mutex
	count map[string]int
}

// add reports whether the group has room for n more, and if so counts them.
func (g *groupCount) add(group string, n int) bool {
	if group == "" {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch total := g.count[group] + n; {
	case total > g.limit:
		return false
	case total == 0:
		delete(g.count, group)
	default:
		g.count[group] = total
	}
	return true
}
