package owner

import (
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rmproxy/rmproxy/test/suite"
)

func TestASocketIsItsUsersOrRoots(t *testing.T) {
	const v4, mapped = "0100007F", "0000000000000000FFFF00000100007F"
	row := func(ip string, from, to, uid, inode int) string {
		return fmt.Sprintf("0: %s:%04X %s:%04X 01 00000000:00000000 00:00000000 00000000 %d 0 %d\n", ip, from, ip, to, uid, inode)
	}
	root := t.TempDir()
	if err := os.Mkdir(filepath.Join(root, "net"), 0o700); err != nil {
		t.Fatal(err)
	}
	suite.WriteFile(t, filepath.Join(root, "net/tcp6"), "heading\n"+row(mapped, 5, 7471, 1000, 9))
	suite.WriteFile(t, filepath.Join(root, "net/tcp"), "heading\n"+row(v4, 7471, 2, 1000, 9)+
		row(v4, 1, 7471, 1000, 9)+row(v4, 2, 7471, 1001, 9)+row(v4, 3, 7471, 0, 9)+row(v4, 4, 7471, 0, 0)+row(v4, 6, 80, 1000, 9))
	at := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port) }
	for _, test := range []struct {
		whose string
		port  uint16
		want  bool
	}{
		{"the user's", 1, true}, {"another user's", 2, false}, {"root's", 3, true}, {"a closed one", 4, false},
		{"the user's JVM's", 5, true}, {"the user's, to another server", 6, false}, {"nobody's", 7, false},
	} {
		if got := dialledBy(root, 1000, at(test.port), at(7471)); got != test.want {
			t.Errorf("%s: got %t", test.whose, got)
		}
	}
}

func TestSubmitsAtOneTimeShareOnePrivateKey(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	keys := make([]string, 8)
	var submits sync.WaitGroup
	for i := range keys {
		submits.Go(func() {
			key, err := PublicKey()
			if keys[i] = string(key); err != nil {
				t.Error(err)
			}
		})
	}
	submits.Wait()
	path, _ := KeyPath()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || len(slices.Compact(keys)) != 1 {
		t.Errorf("want one key that only its user reads, got %x in %v, %v", keys, info, err)
	}
	suite.WriteFile(t, path, "garbage")
	if _, err := PublicKey(); err == nil || !strings.Contains(err.Error(), "holds no Ed25519 key") {
		t.Errorf("a damaged key gives %v", err)
	}
}

// A job that runs must stay within reach of a later release's commands.
func TestThePortsNeverChange(t *testing.T) {
	got := Place{"node", "application_1_0001"}.Addresses()[:2]
	if want := []string{"node:34818", "node:47109"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDialPassesAnotherJobsProxyAndNeedsTheKey(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, otherKey, _ := ed25519.GenerateKey(nil)
	// Dial is to meet only these listeners, so both ports must be free.
	var place Place
	var listeners []net.Listener
	for i := 0; len(listeners) < 2; i++ {
		if place, listeners = (Place{"127.0.0.1", fmt.Sprintf("application_%d_%04d", os.Getpid(), i)}), nil; i == 20 {
			t.Fatal("no two ports are free")
		}
		for _, address := range place.Addresses()[:2] {
			if listener, err := net.Listen("tcp", address); err == nil {
				t.Cleanup(func() { listener.Close() })
				listeners = append(listeners, listener)
			}
		}
	}
	for i, served := range []Place{{Application: "application_0_0001"}, place} {
		config, err := served.ServerTLS(public)
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			for conn, err := listeners[i].Accept(); err == nil; conn, err = listeners[i].Accept() {
				secured := tls.Server(conn, config)
				_, _ = io.WriteString(secured, served.Application)
				secured.Close()
			}
		}()
	}
	for want, key := range map[string]ed25519.PrivateKey{place.Application: key, "": otherKey} {
		conn, err := place.Dial(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("read %q, want %q", got, want)
		}
		conn.Close()
	}
}
