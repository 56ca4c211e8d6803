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
	out.URL, out.Header, out.Close = new(*r.URL), outboundHeader(r.Header), false
	(&httputil.ProxyRequest{In: r, Out: out}).SetURL(p.upstream)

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

// outboundHeader is the caller's own, unless that needs a change.
func outboundHeader(in http.Header) http.Header {
	passes := in["User-Agent"] != nil
	for name := range in {
		passes = passes && !isHopHeader(name) && name != "Expect"
	}
	if passes {
		return in
	}
	out := http.Header{"User-Agent": {""}} // or the transport would name itself
	maps.Copy(out, in)
	dropHopHeaders(out)
	delete(out, "Expect")
	return out
}

// dropHopHeaders takes out those that are about one connection.
func dropHopHeaders(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isHopHeader(name) })
}

func isHopHeader(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}
