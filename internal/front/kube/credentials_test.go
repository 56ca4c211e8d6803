package kube

import (
	"net/http"
	"testing"
)

func TestAnotherUserOfExecsPortTouchesNoWorkload(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.startSidecar("", "s3cret")
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			anonymous := r.Header.Get("Authorization") == ""
			if anonymous {
				w.WriteHeader(http.StatusUnauthorized)
			}
			return anonymous
		})
		f.post(f.t.Context(), podsPath, http.Header{"Content-Type": {"application/json"}}, asJSON(worker("other")))
		if got := f.core.Statuses(); len(got) != 0 {
			f.t.Errorf("a caller without rights has made %+v", got)
		}
		before := f.requests("reviews")
		f.post(f.t.Context(), podsPath, as("s3cret"), asJSON(worker("own")))
		if got := f.core.Statuses(); len(got) != 1 || got[0].Admitted != 1 || f.requests("reviews") != before {
			f.t.Errorf("want the command's create admitted with no review, got %+v after %q", got, f.seen)
		}
	})
}

func TestOnlyTheSecretBorrowsRights(t *testing.T) {
	for sent, want := range map[string]string{
		"Bearer s3cret":  "Bearer proxy",
		"bearer s3cret":  "Bearer proxy",
		"Bearer s3cre":   "Bearer s3cre",
		"Bearer s3cret2": "Bearer s3cret2",
		"Bearer":         "Bearer",
		"":               "",
	} {
		inBubble(t, setup{}, func(f *fixture) {
			f.startSidecar("", "s3cret")
			for _, upgrade := range []string{"", "websocket"} {
				got := "nothing"
				f.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
					got = r.Header.Get("Authorization")
					return true
				})
				f.post(f.t.Context(), "/api", http.Header{"Authorization": {sent}, "Connection": {"Upgrade"}, "Upgrade": {upgrade}}, nil)
				if got != want {
					t.Errorf("%q with upgrade %q arrived as %q, want %q", sent, upgrade, got, want)
				}
			}
		})
	}
}

func TestTheLookUpOfALostAnswerBorrowsToo(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.startSidecar("", "manager")
		f.setFault(f.losingReplies())
		f.create(worker("a"), http.StatusCreated, "replayed")
		if f.requests("/pods/a Bearer proxy") != 1 || f.requests("Bearer manager") != 0 {
			t.Errorf("the server saw %q, want a look-up with the proxy's token and never the secret", f.seen)
		}
	})
}
