package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"
)

// sendTimeout outlasts the 34 s after which a Kubernetes API server gives up.
const sendTimeout = 40 * time.Second

// send forwards a create and reads its whole answer. The end of ctx stops it only
// until it has a connection.
func (p *Proxy) send(ctx context.Context, r *http.Request, body []byte, room *answerRoom) (*Answer, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	var connected atomic.Bool
	sendCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if !connected.Load() {
			cancel()
		}
	})()
	sendCtx = httptrace.WithClientTrace(sendCtx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})

	response, err := p.reverse.Transport.RoundTrip(p.outbound(sendCtx, r, body))
	if err != nil {
		if !connected.Load() {
			err = fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		return nil, err
	}
	answer := &Answer{Status: response.StatusCode, Header: response.Header}
	dropHopHeaders(answer.Header)
	answer.Body, err = room.read(sendCtx, response, len(body))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	return answer, nil
}

// outbound is the request that ReverseProxy would send, without the copies that a stream needs.
func (p *Proxy) outbound(ctx context.Context, r *http.Request, body []byte) *http.Request {
	out := r.WithContext(ctx)
	out.URL, out.Header, out.Close = new(*r.URL), make(http.Header, len(r.Header)), false
	(&httputil.ProxyRequest{In: r, Out: out}).SetURL(p.upstream)
	maps.Copy(out.Header, r.Header)
	dropHopHeaders(out.Header)
	delete(out.Header, "Expect")
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or the transport would name itself
	}

	// The transport sees that such a body is in memory, and sends it in one write with the headers.
	reread := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		out.Body, _ = reread()
	}
	// GetBody lets the transport resend what the upstream turned away unread. With
	// one of these headers it would also resend what may have been carried out.
	if r.Header["Idempotency-Key"] == nil && r.Header["X-Idempotency-Key"] == nil {
		out.GetBody = reread
	}
	return out
}

// dropHopHeaders takes out those that are about one connection.
func dropHopHeaders(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}
