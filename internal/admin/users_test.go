package admin_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/test/suite"
)

// No socket has the fixture's addresses, so its local callers are not the owner.
func TestAnotherUserNeedsTheToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	suite.WriteFile(t, file, "secret")
	f := newFixture(t, admin.Options{SharedHost: true, OwnMetrics: true, TokenFile: file, Metrics: http.RedirectHandler("/counted", http.StatusFound)})
	f.trip("batch/etl")
	for _, step := range []struct {
		request, peer, authorization string
		code                         int
		body                         string
	}{
		{"GET " + api, local, "", 403, "another user"},
		{"GET " + api, "127.0.0.6:1000", "", 403, "another user"},
		{"GET " + api, local, "Bearer guess", 401, "not the admin token"},
		{"GET " + viewURL, local, "", 200, `"trusted":false,"takes_token":true`},
		{"GET http://localhost/metrics", local, "", 403, "another user"},
		{"GET http://localhost/readyz", local, "", 200, "ok"},
		{"POST " + api + "/batch/etl/pause", local, "", 403, "another user"},
		{"GET http://node/metrics", remote, "", 302, "/counted"},
		{"GET http://localhost/metrics", local, "Bearer secret", 302, "/counted"},
		{"GET " + viewURL, local, "Bearer secret", 200, `"name":"batch/etl","state":"open"`},
		{"POST " + api + "/batch/etl/pause", local, "Bearer secret", 200, `"state":"paused"`},
	} {
		response := f.send(step.request, step.peer, "Authorization", step.authorization)
		body := response.Body.String()
		if response.Code != step.code || !strings.Contains(body, step.body) || step.authorization == "" && strings.Contains(body, "batch") {
			t.Errorf("%+v: got %d %s", step, response.Code, body)
		}
	}
}
