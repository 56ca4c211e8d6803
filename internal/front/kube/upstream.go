package kube

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// dialer gives up before the 10 s that Flink and Spark wait, so that they hear the cause.
var dialer = &net.Dialer{Timeout: 5 * time.Second}

// upstream is the ways to the API server.
type upstream struct {
	url *url.URL
	// These carry the caller's credentials, and add none but by a credentialSwap.
	forward, upgrade http.RoundTripper
	// own has the proxy's credentials, and is used only to follow, inspect and release pods and to write events.
	own     podwatch.Client
	replies front.Replies
}

func newUpstream(config *rest.Config) (*upstream, error) {
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	u := &upstream{url: base, replies: front.NewReplies(maxReplyBytes)}
	anonymous := rest.AnonymousClientConfig(config)
	wide, err := newTransport(anonymous, true)
	if err != nil {
		return nil, err
	}
	u.forward = newWindows(wide)
	if u.upgrade, err = newTransport(anonymous, false); err != nil {
		return nil, err
	}
	u.own, err = NewClient(config)
	return u, err
}

func newTransport(config *rest.Config, http2 bool) (*http.Transport, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		TLSClientConfig:     tlsConfig,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		WriteBufferSize:     16 << 10, // a pod and a token, in one write
		IdleConnTimeout:     90 * time.Second,
		Protocols:           &http.Protocols{},
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second,
			MaxReceiveBufferPerStream: wideWindow,
		},
	}
	t.Protocols.SetHTTP1(true)
	t.Protocols.SetHTTP2(http2)
	if config.Proxy != nil {
		t.Proxy = config.Proxy
	}
	if config.Dial != nil {
		t.DialContext = config.Dial
	}
	return t, nil
}

// NewClient returns a client with the credentials of config.
func NewClient(config *rest.Config) (client podwatch.Client, err error) {
	if client.Transport, err = newTransport(config, true); err != nil {
		return client, err
	}
	config = rest.CopyConfig(config)
	if config.BearerTokenFile != "" {
		// The default re-reads the file once a minute; this also does so after a 401.
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(config.BearerTokenFile)))
		config.BearerToken, config.BearerTokenFile = "", ""
	}
	config.UserAgent = "rmproxy"
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = codecs.WithoutConversion()
	config.AcceptContentTypes = "application/vnd.kubernetes.protobuf, application/json"
	config.QPS = -1 // each watcher has its own back-off
	config.WarningHandler = rest.NoWarnings{}
	roundTripper, err := rest.HTTPWrappersForConfig(config, client.Transport)
	if err == nil {
		client.REST, err = rest.RESTClientForConfigAndClient(config, &http.Client{Transport: roundTripper})
	}
	return client, err
}

func (u *upstream) closeIdleConnections() {
	utilnet.CloseIdleConnectionsFor(u.forward)
	utilnet.CloseIdleConnectionsFor(u.upgrade)
	u.own.Transport.CloseIdleConnections()
}

const (
	// askTimeout bounds a question that the proxy asks in a caller's name.
	askTimeout = 3 * time.Second
	// maxReplyBytes bounds its answer, and any compressed answer once it is unpacked.
	maxReplyBytes = 16 << 20
)

// ask makes a request with the given headers, which hold a caller's credentials. Unless
// it fails, call done when the answer has been used.
func (u *upstream) ask(ctx context.Context, method string, header http.Header, body []byte, path ...string) (_ *proxy.Answer, done func(), _ error) {
	return u.askAt(ctx, method, header, body, u.url.JoinPath(path...))
}

func (u *upstream) askAt(ctx context.Context, method string, header http.Header, body []byte, target *url.URL) (_ *proxy.Answer, done func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header = header
	request.Header.Set("User-Agent", "rmproxy")
	response, err := u.forward.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer := &proxy.Answer{Status: response.StatusCode, Header: response.Header}
	answer.Body, done, err = u.replies.Read(ctx, response.Body)
	return answer, done, err
}
