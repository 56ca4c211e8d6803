package rest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/rmproxy/rmproxy/test/leak"
)

func TestNoSecretLeavesTheProxy(t *testing.T) {
	for seed := range 40 {
		inBubble(t, setup{toml: "breaker.failures = 1\nlimiter.max_wait = '0s'"}, func(f *fixture) {
			outlets, p := leak.Watch(f.t, f.core, &f.spans), leak.NewPlanter(seed)
			said := p.Text(leak.Pick(p, leak.Diagnostics...), leak.Diagnostics)
			submit := func(n int) reply {
				secret, _ := json.Marshal(p.Secret())
				return f.try(f.t.Context(), http.MethodPost, appsPath+asAnn+"&delegation="+leak.Mark, fmt.Sprintf(
					`{"application-id":%q,"application-name":"etl","queue":%[2]s,"am-container-spec":{"commands":{"command":%[2]s},
					"environment":{"entry":[{"key":%[2]s,"value":%[2]s}]},"credentials":{"secrets":{"entry":[{"key":%[2]s,"value":%[2]s}]}}}}`, idOf(n), secret))
			}
			notHTTP := func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				_, _ = io.WriteString(conn, leak.Mark+"\r\n\r\n")
			}
			switch seed % 4 {
			case 0:
				body, _ := json.Marshal(jsonReply{RemoteException: remoteException{Exception: p.Secret(), Message: said, JavaClassName: p.Secret()}})
				f.setFault(on(http.MethodPost, answering(leak.Pick(p, 400, 500), string(body))))
				submit(1)
			case 1:
				f.setFault(on(http.MethodPost, notHTTP))
				submit(1)
			default:
				submit(1)
				f.setFault(on(http.MethodGet, notHTTP))
				f.become(1, report{State: "ACCEPTED"})
				f.setFault(nil)
				f.become(1, report{State: "FAILED", FinalStatus: "FAILED", Diagnostics: said, MasterHost: p.Secret()})
			}
			refusal := submit(2)
			f.mu.Lock()
			log := f.log.String()
			f.mu.Unlock()
			if shown := outlets.Check(map[string]string{"the log": log, "a refusal": refusal.body}); !shown || refusal.code != http.StatusTooManyRequests || log == "" {
				f.t.Errorf("seed %d: shown to a trusted reader: %t; refusal: %+v", seed, shown, refusal)
			}
		})
	}
}
