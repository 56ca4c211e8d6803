// Package prometheus runs a real Prometheus that scrapes one target.
package prometheus

import (
	"encoding/json"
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
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

const configTemplate = `global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [%q]
scrape_configs:
  - job_name: rmproxy
    static_configs: [{targets: [%q]}]
%s`

// An API server has tens of thousands of series, and a scrape may take no longer than its interval.
const apiServerTemplate = `    scrape_interval: 10s
    scrape_timeout: 10s
    scheme: https
    tls_config: {ca_file: %q}
    authorization: {credentials: %q}
    metric_relabel_configs: [{source_labels: [__name__], regex: apiserver_admission_webhook_.*, action: keep}]
`

// Prometheus is a running server.
type Prometheus struct{ url string }

// Start scrapes the HOST:PORT target and evaluates the rules, until the test ends.
// Prometheus does not start if a rule or a template in them is wrong.
func Start(tb testing.TB, target, rulesFile string) *Prometheus {
	tb.Helper()
	return start(tb, target, rulesFile, "")
}

// StartOnAPIServer is Start with an API server's URL for the target.
func StartOnAPIServer(tb testing.TB, server, token, rulesFile string) *Prometheus {
	tb.Helper()
	return start(tb, strings.TrimPrefix(server, "https://"), rulesFile, fmt.Sprintf(apiServerTemplate, loopback.Cert(tb).CertFile, token))
}

func start(tb testing.TB, target, rulesFile, scraping string) *Prometheus {
	tb.Helper()
	path, dir, address := component.Prometheus.Path(tb), tb.TempDir(), loopback.Address()
	rulesFile, err := filepath.Abs(rulesFile)
	if err != nil {
		tb.Fatal(err)
	}
	suite.WriteFile(tb, filepath.Join(dir, "prometheus.yml"), fmt.Sprintf(configTemplate, rulesFile, target, scraping))
	server := process.StartFor(tb, process.Spec{Name: "prometheus", Dir: dir, Args: []string{path, "--web.listen-address=" + address}})
	p := &Prometheus{"http://" + address}
	await.For(tb, "Prometheus", 2*time.Minute, func() bool {
		if server.Exited() {
			tb.Fatal("Prometheus has exited")
		}
		code, _ := loopback.Get(tb, p.url+"/-/ready")
		return code == http.StatusOK
	})
	tb.Cleanup(func() {
		if tb.Failed() && !server.Exited() {
			_, targets := loopback.Get(tb, p.url+"/api/v1/targets")
			tb.Logf("Prometheus's targets: %s", targets)
		}
	})
	return p
}

// Count returns the number of series that a query yields now.
func (p *Prometheus) Count(tb testing.TB, query string) int {
	tb.Helper()
	code, body := loopback.Get(tb, p.url+"/api/v1/query?query="+url.QueryEscape(query))
	var answer struct {
		Data struct{ Result []json.RawMessage }
	}
	if err := json.Unmarshal(body, &answer); err != nil || code != http.StatusOK {
		tb.Fatalf("%s: Prometheus answered %d %s: %v", query, code, body, err)
	}
	return len(answer.Data.Result)
}
