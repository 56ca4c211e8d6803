package bench

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// A peer is a proxy on loopback. With no process it is the upstream itself.
type peer struct {
	*process.Process

	name string
	url  string
	dir  string
}

func direct(url string) *peer { return &peer{name: "direct", url: url} }

func newPeer(tb testing.TB, name string) (p *peer, address string) {
	tb.Helper()
	address = loopback.Address()
	return &peer{name: name, url: "http://" + address, dir: tb.TempDir()}, address
}

// write puts a file in the peer's directory and returns its path.
func (p *peer) write(tb testing.TB, name, text string) string {
	tb.Helper()
	path := filepath.Join(p.dir, name)
	suite.WriteFile(tb, path, text)
	return path
}

func (p *peer) start(tb testing.TB, address string, env []string, args ...string) {
	tb.Helper()
	p.Process = process.StartFor(tb, process.Spec{Name: filepath.Base(args[0]), Dir: p.dir, Env: env, Args: args})
	await.For(tb, p.name+" to listen", time.Minute, func() bool {
		if p.Exited() {
			tb.Fatalf("%s has exited", p.name)
		}
		conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// usage is what a process has taken of the machine. Memory is resident bytes.
type usage struct {
	processor          time.Duration
	memory, peakMemory float64
	private            float64 // the part of memory that is not the program's file
}

func (p *peer) usage(tb testing.TB) usage {
	tb.Helper()
	if p.Process == nil {
		return usage{}
	}
	proc, err := procfs.NewProc(p.Pid())
	if err != nil {
		tb.Fatal(err)
	}
	stat, err := proc.Stat()
	if err != nil {
		tb.Fatal(err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		tb.Fatal(err)
	}
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmRSS), float64(status.VmHWM), float64(status.RssAnon)}
}

// build compiles one of this module's commands with the tag of "make build", and without cgo.
func build(command string, flags ...string) (string, error) {
	dir, err := suite.Dir("bin")
	if err != nil {
		return "", err
	}
	return process.Build(dir, command, []string{"CGO_ENABLED=0"}, append(flags, "-tags", "grpcnotrace")...)
}
