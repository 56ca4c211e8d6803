// Package sealed gives a container a network of its own, for programs that listen on every address
// and cannot be told otherwise. It has only loopback, and its ports lead out through Unix sockets.
package sealed

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// variable makes the test binary the container's first process. It has a directory, the port that leads out, and those that lead in.
const variable = "RMPROXY_TEST_SEALED"

// Image is the same image with no way out but to its API server, or to the sidecar in that one's
// place. Each of the published ports is served on the host's loopback, at the address given for it.
func Image(tb testing.TB, image kubelet.Image, published map[string]string) kubelet.Image {
	tb.Helper()
	return func(args []string, env map[string]string, dir string) []string {
		env[variable] = seal(tb, env["KUBERNETES_SERVICE_PORT"], published)
		return slices.Concat([]string{"unshare", "--net", os.Args[0]}, image(args, env, dir))
	}
}

// Process is the same program with no way out but to one port of the host's loopback.
func Process(tb testing.TB, spec process.Spec, server string) process.Spec {
	tb.Helper()
	spec.Env = append(spec.Env, variable+"="+seal(tb, server, nil))
	spec.Args = slices.Concat([]string{"unshare", "--map-root-user", "--net", os.Args[0]}, spec.Args)
	return spec
}

// seal opens the ways in and out, and returns the variable's value.
func seal(tb testing.TB, server string, published map[string]string) string {
	tb.Helper()
	sockets, err := suite.Dir("sealed") // a socket's path must be short
	if err != nil {
		tb.Fatal(err)
	}
	serve := func(from, to endpoint) {
		listener, err := forward(from, to)
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = listener.Close() })
	}
	serve(socket(sockets, server), port(server))
	terms := []string{sockets, server}
	for inside, address := range published {
		serve(endpoint{"tcp", address}, socket(sockets, inside))
		terms = append(terms, inside)
	}
	return strings.Join(terms, "\n")
}

type endpoint struct{ network, address string }

func port(number string) endpoint { return endpoint{"tcp", net.JoinHostPort(loopback.Host, number)} }

func socket(dir, name string) endpoint { return endpoint{"unix", filepath.Join(dir, name)} }

// forward passes connections on until the listener is closed.
func forward(from, to endpoint) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), from.network, from.address)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go join(caller, to)
		}
	}()
	return listener, nil
}

// join ends both connections when either ends.
func join(caller net.Conn, to endpoint) {
	defer caller.Close()
	callee, err := new(net.Dialer).DialContext(context.Background(), to.network, to.address)
	if err != nil {
		return
	}
	go func() {
		defer callee.Close()
		_, _ = io.Copy(callee, caller)
	}()
	_, _ = io.Copy(caller, callee)
}
