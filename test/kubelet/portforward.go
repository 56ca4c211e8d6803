package kubelet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/loopback"
)

// A Host is a node for managers' pods, which the API server can port-forward to. The protocol is
// served by the library that container runtimes use for it. No scheduler places a pod there.
type Host struct {
	name string

	mu       sync.Mutex
	ports    map[string]string // by NAMESPACE/POD:PORT, the loopback address that stands for it
	received strings.Builder
}

// StartHost runs one until the test ends. It takes the pods of any namespace.
func StartHost(tb testing.TB, ns *cluster.Namespace) *Host {
	tb.Helper()
	h := &Host{name: ns.Name + "-host", ports: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{namespace}/{pod}", h.serve)
	server := httptest.NewUnstartedServer(routes)
	server.TLS = loopback.Cert(tb).ServerTLS()
	server.StartTLS()
	tb.Cleanup(server.Close)

	if _, err := ns.Core.Nodes().Create(tb.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: h.name},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback.Host}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(server.Listener.Addr().(*net.TCPAddr).Port)}},
		},
	}, metav1.CreateOptions{}); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := ns.Core.Nodes().Delete(context.WithoutCancel(tb.Context()), h.name, metav1.DeleteOptions{}); err != nil {
			tb.Error(err)
		}
	})
	return h
}

// Place binds a pod here and marks it as running, with its admin port at a URL on loopback.
func (h *Host) Place(tb testing.TB, ns *cluster.Namespace, pod, adminURL string) {
	tb.Helper()
	h.mu.Lock()
	h.ports[ns.Name+"/"+pod+":"+adminPort] = strings.TrimPrefix(adminURL, "http://")
	h.mu.Unlock()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod}, Target: corev1.ObjectReference{Kind: "Node", Name: h.name}}
	err := ns.Pods().Bind(tb.Context(), binding, metav1.CreateOptions{})
	if err == nil {
		_, err = ns.Pods().Patch(tb.Context(), pod, "application/merge-patch+json", []byte(`{"status": {"phase": "Running"}}`), metav1.PatchOptions{}, "status")
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Received returns the headers of all requests to the kubelet, and every byte that was forwarded to a pod.
func (h *Host) Received() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.received.String()
}

func (h *Host) serve(w http.ResponseWriter, r *http.Request) {
	_ = r.Header.Write(witness{h})
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	pod := r.PathValue("namespace") + "/" + r.PathValue("pod")
	portforward.ServePortForward(w, r, h, pod, "", options, time.Hour, 30*time.Second, portforward.SupportedProtocols)
}

// PortForward connects from loopback, as a runtime does inside the pod's network.
func (h *Host) PortForward(ctx context.Context, pod, _ string, port int32, stream io.ReadWriteCloser) error {
	h.mu.Lock()
	address, ok := h.ports[fmt.Sprint(pod, ":", port)]
	h.mu.Unlock()
	if !ok {
		return fmt.Errorf("the pod has no port %d", port)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ended := make(chan struct{}, 2)
	pump := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go pump(stream, conn)
	go pump(io.MultiWriter(witness{h}, conn), stream)
	<-ended
	return nil
}

type witness struct{ host *Host }

func (w witness) Write(p []byte) (int, error) {
	w.host.mu.Lock()
	defer w.host.mu.Unlock()
	return w.host.received.Write(p)
}
