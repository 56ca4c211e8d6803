package kubelet

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/loopback"
)

// ServeLogs has the API server fetch the logs of the nodes' pods from here. As with a
// real kubelet, a pod's log is gone as soon as the kubelet hears that the pod is.
func (k *Kubelet) ServeLogs(tb testing.TB, ns *cluster.Namespace, logOf func(pod string) string) {
	tb.Helper()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("pod")
		if _, exists, _ := k.store.GetByKey(r.PathValue("namespace") + "/" + name); !exists {
			http.Error(w, fmt.Sprintf("pod %q does not exist", name), http.StatusNotFound)
			return
		}
		lines := slices.Collect(strings.Lines(logOf(name)))
		if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
			lines = lines[max(len(lines)-tail, 0):]
		}
		log := strings.Join(lines, "")
		if limit, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil {
			log = log[:min(limit, len(log))]
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, log)
	})
	server := httptest.NewUnstartedServer(routes)
	server.TLS = loopback.Cert(tb).ServerTLS()
	server.StartTLS()
	tb.Cleanup(server.Close)

	at := netip.MustParseAddrPort(server.Listener.Addr().String())
	patch := fmt.Appendf(nil, `{"status":{"addresses":[{"type":"InternalIP","address":"%s"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, at.Addr(), at.Port())
	for _, node := range k.Nodes {
		if _, err := ns.Core.Nodes().Patch(tb.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			tb.Fatal(err)
		}
	}
}
