package gateway

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/launch/objects"
)

// A leaseServer stores each write, and loses the answers to the first few.
type leaseServer struct {
	stored []byte
	toLose int
}

func (s *leaseServer) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	if r.Method == http.MethodPut {
		if s.stored, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
		if s.toLose--; s.toLose >= 0 {
			return nil, errors.New("the answer was lost")
		}
	}
	w := httptest.NewRecorder()
	_, err = w.Write(s.stored)
	return w.Result(), err
}

// A pod that has resumed goes on from its own file, and writes that over the Secret.
func TestOnlyTheLastHolderResumes(t *testing.T) {
	for _, c := range []struct {
		holder      string
		lostAnswers int
		want        bool
	}{{"self", 0, true}, {"self", 1, true}, {"other", 0, false}, {"other", 1, false}, {"", 1, false}} {
		synctest.Test(t, func(t *testing.T) {
			server := &leaseServer{[]byte(`{"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": "` + c.holder + `"}}`), c.lostAnswers}
			client, err := kube.NewClient(&rest.Config{Host: "http://127.0.0.1:1", WrapTransport: func(http.RoundTripper) http.RoundTripper { return server }})
			if err != nil {
				t.Fatal(err)
			}
			l := newLease(client.REST, objects.Name{Namespace: "ns", Name: "gateway"}, peer{pod: "self"}, slog.New(slog.DiscardHandler))
			if acquired, resumed := l.acquire(t.Context()); !acquired || resumed != c.want {
				t.Errorf("%+v: acquired = %t, resumed = %t", c, acquired, resumed)
			}
		})
	}
}
