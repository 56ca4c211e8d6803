package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rmproxy/rmproxy/test/await"
)

// unsentBytes is what the kernel holds for the callers of a listener. A container is charged for it.
func unsentBytes(t *testing.T, address string) (unsent uint64) {
	t.Helper()
	_, port, _ := net.SplitHostPort(address)
	proc, _ := procfs.NewDefaultFS() // or NetTCP fails
	sockets, err := proc.NetTCP()    //nolint:staticcheck // netlink would be one more module
	if err != nil {
		t.Fatal(err)
	}
	for _, socket := range sockets {
		if strconv.FormatUint(socket.LocalPort, 10) == port {
			unsent += socket.TxQueue
		}
	}
	return unsent
}

// The callers stop at once, as those of a frozen manager do. None may be cut off for it.
func TestLimitsOfCallersWhoStopReading(t *testing.T) {
	const size = 8 * mib
	for _, tt := range []struct {
		name  string
		http2 bool
		count int
	}{{"a few", false, 20}, {"connections", false, sidecarRequests - 5}, {"streams", true, sidecarRequests - 5}} {
		t.Run(tt.name, func(t *testing.T) {
			if tt.count > 20 {
				long(t)
			}
			r := newScriptedRig(t)
			startAsSidecar(t, r.proxy, "")
			r.startBystander(t, true)
			client := r.http1
			if tt.http2 {
				client = r.http2
				client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 * kib}
			}
			watching, stop := context.WithCancel(t.Context())
			defer stop()
			watches := make([]*http.Response, tt.count)
			atOnce(tt.count, 8, func(n int) {
				watches[n], _ = r.begin(watching, client, fmt.Sprint(scriptedPods, "?watch=1&size=", size), nil, nil) //nolint:bodyclose // stop does
			})
			if n := slices.IndexFunc(watches, func(w *http.Response) bool { return w == nil || w.StatusCode != http.StatusOK }); n >= 0 {
				t.Fatalf("watch %d got %v", n, watches[n])
			}
			close(r.api.flooding)
			await.For(t, "all to stall", time.Minute, func() bool {
				sent := r.api.flooded.Load()
				time.Sleep(time.Second)
				return sent > 0 && sent == r.api.flooded.Load()
			})
			own, unsent := r.proxy.PeakMemory(t)-r.proxy.FileMemory(t), unsentBytes(t, r.address)
			t.Logf("measured: %d callers take %d MiB of the proxy's own, and %d KiB of the kernel's", tt.count, own/mib, unsent/kib)
			if own+unsent > memoryCap || unsent > 8*mib+uint64(tt.count)*80*kib {
				t.Errorf("want at most %d MiB in all; of the kernel's 8 MiB, and 80 KiB for each", memoryCap/mib)
			}
			for _, watch := range []*http.Response{watches[0], watches[tt.count-1]} {
				began := time.Now()
				if n, err := io.Copy(io.Discard, watch.Body); n != size || err != nil {
					t.Errorf("a caller who went on got %d bytes of %d, and %v", n, size, err)
				}
				t.Logf("measured: one went on, and had all after %v", time.Since(began).Round(time.Millisecond))
			}
		})
	}
}
