package rest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/breaker"
)

func TestSPNEGORoundsPassUncounted(t *testing.T) {
	inBubble(t, setup{toml: strict, kerberos: true}, func(f *fixture) {
		for n := range 2 {
			if got := f.submit(n, 401).header.Get("WWW-Authenticate"); got != "Negotiate" {
				t.Errorf("the challenge is %q", got)
			}
			f.send(202, http.MethodPost, appsPath, etl(n), "Authorization", "Negotiate good")
			f.become(n, failed) // seen with the cookie that the answer set
		}
		f.submit(2, 401)
		f.send(401, http.MethodPost, appsPath, etl(2), "Cookie", "hadoop.auth=expired")
		f.send(429, http.MethodPost, appsPath, etl(2), "Authorization", "Negotiate good")
		f.want(breaker.Open, 2, 0, 0, 2)
		f.wantRequests("Negotiate", 2)
	})
}

func TestStrangersOffLoopbackNeverReachAdmission(t *testing.T) {
	inBubble(t, setup{toml: strict + "burst = 2\nrate = 0.001", kerberos: true, exposed: true}, func(f *fixture) {
		strangers := func() {
			for _, header := range [][]string{
				nil, {"Authorization", "Negotiate bad"}, {"Authorization", "Basic bad"},
				{"Cookie", "hadoop.auth=bad"}, {"Cookie", "other=1"}, {"X-Hadoop-Delegation-Token", "bad"},
			} {
				if got := f.send(401, http.MethodPost, appsPath, etl(9), header...); got.body != "" {
					t.Errorf("a stranger read %q", got.body)
				}
			}
		}
		strangers()
		if all := f.core.Statuses(); len(all) > 0 {
			t.Errorf("strangers made the workloads %+v", all)
		}
		f.send(202, http.MethodPost, appsPath, etl(1), "Cookie", session)
		f.become(1, failed)
		// A token cannot be checked beforehand, so this one is counted afterwards.
		f.send(202, http.MethodPost, appsPath, etl(2), "Authorization", "Negotiate good")
		f.become(2, failed)
		strangers()
		if got := f.send(429, http.MethodPost, appsPath, etl(3), "Cookie", session); !strings.Contains(got.body, "exited with code 1") {
			t.Errorf("the refusal is %q", got.body)
		}
		f.want(breaker.Open, 2, 0, 0, 2)
	})
}

func TestAReaderWhoMayNotSubmitStopsSpendingTokens(t *testing.T) {
	inBubble(t, setup{exposed: true}, func(f *fixture) {
		f.setFault(on(http.MethodPost, answering(403, "")))
		for n := range 5 {
			f.submit(n, 403)
		}
		f.want(breaker.Closed, 1, 0, 0, 0)
	})
}

func TestAPasswordIsTrustedOffLoopbackOnceItHasWorked(t *testing.T) {
	inBubble(t, setup{toml: strict, exposed: true}, func(f *fixture) {
		f.setFault(on(http.MethodGet, answering(401, "")))
		f.send(202, http.MethodPost, appsPath, etl(1), "Authorization", "Basic good")
		f.pause()
		f.send(429, http.MethodPost, appsPath, etl(2), "Authorization", "Basic good")
		f.wantRequests("Basic", 1)
	})
}
