package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"
)

// sendTimeout outlasts the 34 s after which a Kubernetes API server gives up.
const sendTimeout = 40 * time.Second

func newReverseProxy(config Config) httputil.ReverseProxy {
	logs := slog.DiscardHandler
	if config.Log != nil {
		logs = config.Log.Handler()
	}
	return httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			// Put back what ReverseProxy takes out before Rewrite.
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
			r.SetURL(config.Upstream)
		},
		Transport:  upgradeRouter{plain: config.Transport, upgrade: config.UpgradeTransport},
		BufferPool: &bufferPool{},
		ErrorLog:   slog.NewLogLogger(logs, slog.LevelDebug),
	}
}

// pass streams a request through.
func (p *Proxy) pass(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 && r.Header["Expect"] == nil {
		// Otherwise the server closes the request's body when the answer begins. If the
		// transport has yet to see that body's end, it drops the connection in mid-answer.
		_ = http.NewResponseController(w).EnableFullDuplex()
		defer r.Body.Close() // left to the server, an unread body would break the next request
	}
	p.reverse.ServeHTTP(w, r)
}

type upgradeRouter struct{ plain, upgrade http.RoundTripper }

func (u upgradeRouter) RoundTrip(r *http.Request) (*http.Response, error) {
	if u.upgrade != nil && r.Header.Get("Upgrade") != "" {
		return u.upgrade.RoundTrip(r)
	}
	return u.plain.RoundTrip(r)
}

type copyBuffer = [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }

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

	// Going through ReverseProxy gives a create the same headers as any other request.
	var answer *Answer
	var err error
	reverse := p.reverse
	reverse.Rewrite = func(r *httputil.ProxyRequest) {
		p.reverse.Rewrite(r)
		setBody(r.Out, body)
	}
	reverse.ErrorHandler = func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause }
	reverse.ModifyResponse = func(response *http.Response) (err error) {
		answer, err = takeAnswer(sendCtx, response, len(body), room)
		return err
	}
	reverse.ServeHTTP(discard{}, r.WithContext(sendCtx))
	if err != nil && !connected.Load() {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return answer, err
}

// setBody comes after ReverseProxy has wrapped the body. The transport can then see that
// it is in memory, and sends it in one write with the headers.
func setBody(r *http.Request, body []byte) {
	for _, name := range []string{"Expect", "Connection", "Upgrade"} {
		delete(r.Header, name)
	}
	r.Body, r.ContentLength, r.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	// GetBody lets the transport resend what the upstream turned away unread. With
	// one of these headers it would also resend what may have been carried out.
	if r.Header["Idempotency-Key"] == nil && r.Header["X-Idempotency-Key"] == nil {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
}

// takeAnswer moves the body out of a response.
func takeAnswer(ctx context.Context, response *http.Response, sent int, room *answerRoom) (*Answer, error) {
	body, err := room.read(ctx, response, sent)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	response.Body = http.NoBody
	return &Answer{Status: response.StatusCode, Header: response.Header, Body: body}, nil
}

// discard is a ResponseWriter for an answer that has been taken already.
type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}
