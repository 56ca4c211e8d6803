package gateway

import (
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/launch/objects"
)

func TestCreatesDoNotEachWaitForASilentHolder(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler()) // it listens, and shakes no hand yet
	defer server.Close()
	other := httptest.NewTLSServer(nil) // all have the same certificate
	other.Close()
	holder := peer{"holder", server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other.Certificate().Raw}))}
	r := &relay{lease: newLease(nil, objects.Name{}, peer{}, slog.New(slog.DiscardHandler))}
	r.lease.known.Store(&holder)
	cause := errors.New("i/o timeout")
	r.gaveUpOn.Store(&silence{holder: holder, cause: cause})

	began := time.Now()
	for range 50 {
		if _, err := r.reach(t.Context()); !errors.Is(err, cause) {
			t.Fatalf("got %v, want the cause of the silence", err)
		}
		if took := time.Since(began); took >= dialTimeout {
			t.Fatalf("creates have waited %v", took)
		}
	}

	server.StartTLS()
	for began = time.Now(); time.Since(began) < time.Minute; time.Sleep(redialPause) {
		if conn, err := r.reach(t.Context()); err == nil {
			_ = conn.Close()
			return
		}
	}
	t.Error("a holder that answers again gets no create")
}
