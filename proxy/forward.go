package proxy

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"sync"
)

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
			if length := r.Out.ContentLength; 0 < length && length <= maxTrustedLength {
				r.Out.Body = wholeBody{r.Out.Body}
			}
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

// A wholeBody is a small one, which the server reads in pieces and the transport would write so. The
// headers still go ahead of it, so that the upstream can answer a caller who stalls.
type wholeBody struct{ io.ReadCloser }

func (b wholeBody) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = b.ReadCloser.Read(p[n:])
		n += more
	}
	return n, err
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
