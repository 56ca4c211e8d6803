package server

import (
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
)

// A namedConn always has bytes to read, and notes its closing.
type namedConn struct {
	net.Conn
	name   string
	closed *string
}

func (c namedConn) Read(p []byte) (int, error)  { return len(p), nil }
func (c namedConn) Write(p []byte) (int, error) { return len(p), nil }

func (c namedConn) Close() error {
	*c.closed += c.name
	return nil
}

func namedConns(table *connections, closed *string) map[string]*meteredConn {
	conns := map[string]*meteredConn{}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		conns[name] = &meteredConn{Conn: namedConn{name: name, closed: closed}, table: table}
	}
	return conns
}

func TestQuietestConnectionMakesRoom(t *testing.T) {
	var closed string
	c := newConnections(2, 0, slog.New(slog.DiscardHandler))
	conns := namedConns(c, &closed)
	for i, step := range []struct {
		name       string
		state      http.ConnState
		wantClosed string
	}{
		{"a", http.StateNew, ""}, {"b", http.StateNew, ""},
		{"a", http.StateActive, ""}, {"a", http.StateIdle, ""},
		{"c", http.StateNew, "b"},
		{"b", http.StateActive, ""}, {"b", http.StateClosed, ""}, // late news frees no second place
		{"a", http.StateActive, ""}, {"c", http.StateActive, ""},
		{"d", http.StateNew, "d"},
		{"a", http.StateClosed, ""}, {"e", http.StateNew, ""},
	} {
		closed = ""
		if c.track(conns[step.name], step.state); closed != step.wantClosed {
			t.Errorf("step %d closed %q, want %q", i, closed, step.wantClosed)
		}
	}
}

func TestLargestOrOldestUnfinishedHeadersMakeRoom(t *testing.T) {
	var closed string
	c := newConnections(10, 100, slog.New(slog.DiscardHandler))
	conns := namedConns(c, &closed)
	for _, conn := range conns {
		c.track(conn, http.StateNew)
	}
	read := func(name string, sizes ...int) {
		for _, size := range sizes {
			_, _ = conns[name].Read(make([]byte, size))
		}
	}
	want := func(what, names string) {
		t.Helper()
		if closed != names {
			t.Fatalf("%s closed %q, want %q", what, closed, names)
		}
	}
	read("a", 60, 0)
	read("b", 40, 0)
	want("the limit", "")
	read("c", 1000)
	c.track(conns["c"], http.StateActive)
	read("c", 1000, 1000)
	want("whole headers and a body", "")
	read("d", 1000)
	_, _ = conns["d"].Write(nil)
	read("d", 0)
	want("a handshake that is answered", "")
	read("e", 1, 0)
	want("one byte more", "a")
	c.track(conns["b"], http.StateActive)
	read("e", 99, 0)
	want("the room that finished headers leave", "a")
	read("d", 5000, 0)
	want("large headers", "ad")
}

func TestRequestsInProgressAndTheirLargeHeadersAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := make(chan struct{})
		handler := newRequests(3, 10_000).limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-end }))
		want := func(header http.Header, refusal string) {
			t.Helper()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			r.Header = header
			go handler.ServeHTTP(w, r)
			synctest.Wait()
			if refused := w.Code == http.StatusTooManyRequests; refused != (refusal != "") || !strings.Contains(w.Body.String(), refusal) {
				t.Errorf("got %d %q, want %q", w.Code, w.Body, refusal)
			}
		}
		for range 2 {
			large := http.Header{"Authorization": {strings.Repeat("x", 16<<10)}}
			want(large, "")
			want(large, "limited to 10000 bytes in all")
			want(http.Header{"A": make([]string, 100)}, "limited to 10000 bytes in all")
			want(nil, "")
			want(nil, "")
			want(nil, "at most 3 requests")
			close(end)
			synctest.Wait()
			end = make(chan struct{})
		}
	})
}

func TestCapacityFollowsMemory(t *testing.T) {
	for heap, want := range map[int64][3]int{
		48 << 20: {1536, 1536, 1258}, 192 << 20: {1536, 1536, 1258}, 1 << 30: {5000, 8192, 4096}, math.MaxInt64: {5000, 1 << 18, 4096},
	} {
		if c := frontCapacity(heap); [3]int{c.connections, c.requests, c.creates} != want {
			t.Errorf("a heap of %d has room for %+v, want %v", heap, c, want)
		}
	}
}
