package client

import (
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admin/owner"
)

// Under TLS 1.3 the client has sent its request before it hears of the refusal.
func TestAChangeWithAnotherKeyIsCalledRefused(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	if _, err := owner.PublicKey(); err != nil {
		t.Fatal(err)
	}
	var place owner.Place
	var listener net.Listener
	for i := 0; listener == nil; i++ {
		var err error
		place = owner.Place{Node: "127.0.0.1", Application: fmt.Sprintf("application_%d_%04d", os.Getpid(), i)}
		if listener, err = net.Listen("tcp", place.Addresses()[0]); err != nil && i == 20 {
			t.Fatal(err)
		}
	}
	defer listener.Close()
	othersKey, _, _ := ed25519.GenerateKey(nil)
	config, err := place.ServerTLS(othersKey)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = tls.Server(conn, config).HandshakeContext(t.Context())
		}
	}()
	c, workload, err := ForApplication(t.Context(), place.Application, place.Node)
	if err == nil {
		err = c.Act(t.Context(), io.Discard, workload, "resume")
	}
	if err == nil || !strings.Contains(err.Error(), "refuses the key") {
		t.Errorf("got %v", err)
	}
}

func TestTheMastersNodeIsThatOfTheLiveAttempt(t *testing.T) {
	const failed = "appattempt_1_0001_000001\t FAILED\tcontainer_e01_1_0001_01_000001\thttp://rm/\n"
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	script := "#!/bin/sh\n" + `case $3 in
		application_1_0001) echo "$ATTEMPTS" ;;
		container_e01_1_0001_02_000001) printf 'Container Report : \n\tHost : node-2:45454\n\tNodeHttpAddress : http://web:8042\n' ;;
		*) exit 255 ;;
		esac`
	if err := os.WriteFile(filepath.Join(dir, "yarn"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ id, attempts, want string }{
		{"application_1_0001", failed + "appattempt_1_0001_000002\t RUNNING\tcontainer_e01_1_0001_02_000001\thttp://rm/", "node-2"},
		{"application_1_0001", failed, "has no running master"},
		{"application_1_0002", "", "which --node names: `yarn applicationattempt -list application_1_0002`: exit status 255"},
	} {
		t.Setenv("ATTEMPTS", test.attempts)
		got, err := masterNode(t.Context(), test.id)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
