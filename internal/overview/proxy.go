package overview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin"
)

const (
	// askTimeout is long, since giving up on an order does not take it back.
	askTimeout  = 30 * time.Second
	idleTimeout = time.Minute
	// What answers is a job's own pod, and may be anything.
	maxAnswerBytes = 32 << 20
	maxReasonBytes = 300
	// clockTolerance is what the Date header's whole seconds and a slow answer can explain.
	clockTolerance = 2 * time.Second
)

// A proxy is one pod's. Its requests carry no credentials: those end at the API server, which opens the tunnel.
type proxy struct {
	place
	http *http.Client

	mu   sync.Mutex
	last reading
}

// A reading is replaced, and never changed.
type reading struct {
	askedAt time.Time
	answer  admin.Workloads
	err     error
}

// notDoneError is an error that is also admin.ErrNotDone.
type notDoneError struct{ error }

func (notDoneError) Is(target error) bool { return target == admin.ErrNotDone }

func newProxy(at place, open opener) *proxy {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := open(ctx, at)
		if err != nil {
			return nil, notDoneError{err}
		}
		return conn, nil
	}
	return &proxy{place: at, http: &http.Client{
		Transport:     &http.Transport{DialContext: dial, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (p *proxy) latest() reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

func (p *proxy) read(ctx context.Context) (answered bool) {
	r := reading{askedAt: time.Now()}
	var skew time.Duration
	switch r.answer, skew, r.err = ask[admin.Workloads](ctx, p, http.MethodGet, "/api/v1/workloads"); {
	case r.err != nil && p.pending:
		r.err = errors.New("the pod is Pending, and its proxy does not answer")
	case r.err == nil && r.answer.Workloads == nil:
		r.err = errors.New("it does not answer like rmproxy")
	}
	for i := range r.answer.Workloads {
		setBack(&r.answer.Workloads[i], skew)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.askedAt.Before(p.last.askedAt) { // or it might undo the news of an order
		p.last = r
	}
	return r.err == nil
}

func (p *proxy) past(ctx context.Context, workload string) (admin.Past, error) {
	query := url.Values{"workload": {workload}, "filter": {workload}} // older releases know only the filter
	past, _, err := ask[admin.Past](ctx, p, http.MethodGet, "/page/view?"+query.Encode())
	return past, err
}

func (p *proxy) order(ctx context.Context, workload, action string) (admin.Workload, error) {
	now, skew, err := ask[admin.Workload](ctx, p, http.MethodPost, "/api/v1/workloads/"+url.PathEscape(workload)+"/"+action)
	if err != nil {
		return now, err
	}
	setBack(&now, skew)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.last.answer.Workloads, func(w admin.Workload) bool { return w.Name == workload }); i >= 0 {
		p.last.askedAt, p.last.answer.Workloads = time.Now(), slices.Clone(p.last.answer.Workloads)
		p.last.answer.Workloads[i] = now
	}
	return now, nil
}

// setBack puts a workload's times on this machine's clock.
func setBack(w *admin.Workload, skew time.Duration) {
	for _, at := range []*time.Time{&w.NextProbe, &w.HeldSince} {
		if !at.IsZero() {
			*at = at.Add(-skew)
		}
	}
}

// ask returns an answer, and by how much the proxy's clock is ahead.
func ask[T admin.Workloads | admin.Workload | admin.Past](ctx context.Context, p *proxy, method, path string) (answer T, skew time.Duration, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, fmt.Errorf("no answer in %v", askTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, nil)
	if err != nil {
		return answer, 0, err
	}
	response, err := p.http.Do(request)
	if complaint, ok := errors.AsType[complaintError](err); ok {
		return answer, 0, complaint
	}
	if err != nil {
		return answer, 0, errors.Unwrap(err) // without the URL, which says nothing
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
		if err = fmt.Errorf("it answered %d: %s", response.StatusCode, strings.TrimSpace(string(reason))); response.StatusCode < http.StatusInternalServerError {
			err = notDoneError{err}
		}
		return answer, 0, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && time.Until(date).Abs() > clockTolerance {
		skew = time.Until(date)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)) // to its end, so that the tunnel is kept
	if err == nil && json.Unmarshal(body, &answer) != nil {
		err = errors.New("it does not answer like rmproxy")
	}
	return answer, skew, err
}
