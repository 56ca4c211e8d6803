package bench

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/suite"
)

// A limit is a token bucket for creates.
type limit struct{ rate, burst int }

// outOfReach has a limiter do its counting and refuse nothing.
var outOfReach = limit{rate: 1_000_000, burst: 1_000_000}

// nginx is one process here, so that all of its time is counted and none outlives the run.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp;
	fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	keepalive_requests 1000000000;
	map "$request_method $uri" $create { "~^POST .*/pods$" yes; default ""; }
	map $http_upgrade $upgrade_asked { "" ""; default upgrade; }
	limit_req_zone $create zone=creates:1m rate=%dr/s;
	upstream api { server %s; keepalive 64; keepalive_requests 1000000000; }
	server {
		listen %s;
		location / {
			limit_req zone=creates burst=%d nodelay;
			limit_req_status 429;
			proxy_pass %s://api;
			proxy_http_version 1.1;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection $upgrade_asked;
			proxy_read_timeout 1h;
		}
	}
}
`

func startNginx(tb testing.TB, upstream string, creates limit) *peer {
	tb.Helper()
	p, address := newPeer(tb, "nginx")
	to := parseURL(tb, upstream)
	config := p.write(tb, "nginx.conf", fmt.Sprintf(nginxConfig, creates.rate, to.Host, address, creates.burst, to.Scheme))
	p.start(tb, address, nil, component.Nginx.Path(tb), "-p", p.dir, "-e", "stderr", "-c", config)
	return p
}

const haproxyConfig = `global
	maxconn 1000
listen api
	mode http
	bind %s
	timeout connect 5s
	timeout client 1m
	timeout server 1m
	http-reuse always
	server api %s
`

func startHAProxy(tb testing.TB, upstream string) *peer {
	tb.Helper()
	p, address := newPeer(tb, "HAProxy")
	program := component.HAProxy.Path(tb)
	libraries, err := filepath.Glob(filepath.Join(program, "../../lib/*-linux-gnu"))
	if err != nil {
		tb.Fatal(err)
	}
	config := p.write(tb, "haproxy.cfg", fmt.Sprintf(haproxyConfig, address, parseURL(tb, upstream).Host))
	p.start(tb, address, []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":")}, program, "-db", "-f", config)
	return p
}

const traefikRoutes = `http:
  routers:
    api: {rule: 'PathPrefix("/")', service: api, middlewares: [limit, breaker]}
  middlewares:
    limit: {rateLimit: {average: %d, burst: %d}}
    breaker: {circuitBreaker: {expression: 'ResponseCodeRatio(500, 600, 0, 600) > 0.5'}}
  services:
    api: {loadBalancer: {servers: [{url: %q}]}}
`

func startTraefik(tb testing.TB, upstream string) *peer {
	tb.Helper()
	p, address := newPeer(tb, "Traefik")
	routes := p.write(tb, "routes.yaml", fmt.Sprintf(traefikRoutes, outOfReach.rate, outOfReach.burst, upstream))
	p.start(tb, address, nil, component.Traefik.Path(tb), "--entrypoints.api.address="+address,
		"--providers.file.filename="+routes, "--global.checknewversion=false", "--global.sendanonymoususage=false")
	await.For(tb, "Traefik to read its routes", time.Minute, func() bool {
		code, _ := loopback.Get(tb, p.url+"/readyz")
		return code == http.StatusOK
	})
	return p
}

func startKubectl(tb testing.TB, upstream string) *peer {
	tb.Helper()
	p, address := newPeer(tb, "kubectl proxy")
	p.start(tb, address, nil, component.Kubectl.Path(tb), "proxy", "--kubeconfig", p.writeKubeconfig(tb, upstream, token),
		"--address", loopback.Host, "--port", parseURL(tb, p.url).Port())
	return p
}

var bareBinary suite.Shared[string]

func startBare(tb testing.TB, upstream string) *peer {
	tb.Helper()
	p, address := newPeer(tb, "bare Go")
	p.start(tb, address, []string{"SSL_CERT_FILE=" + loopback.Cert(tb).CertFile}, bareBinary.Get(tb, func() (string, error) { return build("test/bench/bare") }), address, upstream)
	return p
}

func parseURL(tb testing.TB, text string) *url.URL {
	tb.Helper()
	u, err := url.Parse(text)
	if err != nil {
		tb.Fatal(err)
	}
	return u
}
