package overview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// openTimeout is less than askTimeout, so that an order that was never sent is known for that.
const openTimeout = 20 * time.Second

// An opener connects to a proxy's admin listener, from the loopback of its pod.
type opener func(context.Context, place) (net.Conn, error)

// A forwarder opens tunnels through the API server and the pod's kubelet.
type forwarder struct {
	user *rest.Config
	rest *rest.RESTClient
}

// open does not wait for a dialer that hangs, since client-go's take no context.
func (f forwarder) open(ctx context.Context, at place) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, fmt.Errorf("no port-forward in %v", openTimeout))
	defer cancel()
	opened, failed := make(chan *tunnel), make(chan error, 1)
	go func() {
		t, err := f.dig(at)
		if err != nil {
			failed <- err
			return
		}
		select {
		case opened <- t:
		case <-ctx.Done():
			_ = t.Close()
		}
	}()
	select {
	case t := <-opened:
		return t, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// dig tries WebSocket and then SPDY, as kubectl does: some gateways carry only one, and some Roles allow only the other.
func (f forwarder) dig(at place) (*tunnel, error) {
	url := f.rest.Post().Namespace(at.namespace).Resource("pods").Name(at.name).SubResource("portforward").URL()
	first, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, f.user)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(f.user)
	if err != nil {
		return nil, err
	}
	second := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	link, _, err := portforward.NewFallbackDialerForStreaming(first, second, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}

	stream := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(int(at.port)))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return link.CreateStream(header)
	}
	t := &tunnel{link: link, complained: make(chan struct{})}
	complaints, err := stream(corev1.StreamTypeError)
	if err == nil {
		go t.hear(complaints)
		t.Stream, err = stream(corev1.StreamTypeData)
	}
	if err != nil {
		return nil, errors.Join(err, link.Close())
	}
	return t, nil
}

// A tunnel is one forwarded connection. It has no deadlines, which http.Transport does not use.
type tunnel struct {
	httpstream.Stream
	link    httpstream.Connection
	closing sync.Once

	complained chan struct{}
	complaint  []byte // the container runtime's, once complained is closed
}

type complaintError string

func (c complaintError) Error() string { return string(c) }

// hear takes the reason why the runtime could not connect, as when the sidecar has crashed.
func (t *tunnel) hear(complaints httpstream.Stream) {
	const maxBytes = 1 << 10
	t.complaint, _ = io.ReadAll(io.LimitReader(complaints, maxBytes))
	close(t.complained)
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Stream.Read(p)
	return n, t.explain(err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.Stream.Write(p)
	return n, t.explain(err)
}

func (t *tunnel) explain(err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-t.complained:
		if len(t.complaint) > 0 {
			return complaintError(t.complaint)
		}
	case <-time.After(time.Second):
	}
	return err
}

func (t *tunnel) Close() (err error) {
	t.closing.Do(func() { err = t.link.Close() })
	return err
}

func (*tunnel) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*tunnel) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*tunnel) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*tunnel) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*tunnel) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
