// Package valkey runs real Valkey servers and Sentinels on loopback.
package valkey

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Master is the name by which a Sentinel knows its server.
const Master = "limits"

const startTime = time.Minute

// Polling a server that is yet to listen would fill the test's output.
func init() { logging.Disable() }

// Options say how a server is guarded. TLS is with the loopback certificate.
type Options struct {
	TLS      bool
	Password string
}

// Server is a running valkey-server.
type Server struct {
	*process.Process

	Address string
	// Client has every right.
	Client *redis.Client

	options Options
	spec    process.Spec
}

// Start runs a server that keeps nothing on disk, until the test ends.
func Start(tb testing.TB, options Options) *Server {
	tb.Helper()
	return start(tb, options, "")
}

// Replica runs a replica of s, and waits until it has caught up.
func (s *Server) Replica(tb testing.TB) *Server {
	tb.Helper()
	replica := start(tb, s.options, "replicaof "+s.hostAndPort())
	await.For(tb, "the replica's link", startTime, func() bool {
		return strings.Contains(replica.Client.Info(tb.Context(), "replication").Val(), "master_link_status:up")
	})
	return replica
}

// Sentinel runs a Sentinel that may fail s over by itself, and waits until it knows a replica.
func (s *Server) Sentinel(tb testing.TB) *Server {
	tb.Helper()
	settings := fmt.Sprintf("sentinel monitor %[1]s %s 1\nsentinel down-after-milliseconds %[1]s 3000\nsentinel failover-timeout %[1]s 10000\n",
		Master, s.hostAndPort())
	if s.options.Password != "" {
		settings += fmt.Sprintf("sentinel auth-pass %s %q\n", Master, s.options.Password)
	}
	sentinel := start(tb, s.options, settings, "--sentinel")
	await.For(tb, "the Sentinel to find a replica", startTime, func() bool { return strings.Contains(sentinel.Log(), "+slave") })
	return sentinel
}

func (s *Server) hostAndPort() string { return strings.Replace(s.Address, ":", " ", 1) }

func start(tb testing.TB, options Options, settings string, flags ...string) *Server {
	tb.Helper()
	program, dir, port := component.Valkey.Path(tb), tb.TempDir(), loopback.Port()
	s := &Server{Address: net.JoinHostPort(loopback.Host, port), options: options}
	client := &redis.Options{Addr: s.Address, Password: options.Password, DialerRetries: 1}

	text := fmt.Sprintf("bind %s\nsave \"\"\nrepl-diskless-sync-delay 0\nrequirepass %q\nprimaryauth %[2]q\n", loopback.Host, options.Password)
	if options.TLS {
		cert := loopback.Cert(tb)
		client.TLSConfig = cert.ClientTLS()
		text += fmt.Sprintf("port 0\ntls-port %s\ntls-cert-file %q\ntls-ca-cert-file %[2]q\ntls-key-file %q\ntls-auth-clients no\ntls-replication yes\n",
			port, cert.CertFile, cert.KeyFile)
	} else {
		text += "port " + port + "\n"
	}
	file := filepath.Join(dir, "valkey.conf")
	suite.WriteFile(tb, file, text+settings+"\n")
	s.spec, s.Client = process.Spec{Name: "valkey", Dir: dir, Args: append([]string{program, file}, flags...)}, redis.NewClient(client)
	tb.Cleanup(func() { _ = s.Client.Close() })
	s.Restart(tb)
	return s
}

// Restart runs an empty server on the same port, once the last has ended.
func (s *Server) Restart(tb testing.TB) {
	tb.Helper()
	s.Process = process.StartFor(tb, s.spec)
	await.For(tb, "Valkey", startTime, func() bool {
		if s.Exited() {
			tb.Fatal("Valkey has exited")
		}
		return s.Client.Ping(tb.Context()).Err() == nil
	})
}

// URL is the server's as fleet.url takes it.
func (s *Server) URL() string {
	if s.options.TLS {
		return "rediss://" + s.Address
	}
	return "redis://" + s.Address
}

// Freeze stops the process. Its connections stay open, and the kernel accepts new ones.
func (s *Server) Freeze() { s.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { s.Signal(syscall.SIGCONT) }

// Usage is what a server has done since it started, by its own account.
type Usage struct {
	CPU time.Duration
	// Calls counts the runs of a script that the server had already.
	Calls       int
	MemoryBytes int
}

// Usage asks INFO.
func (s *Server) Usage(tb testing.TB) Usage {
	tb.Helper()
	info, err := s.Client.Info(tb.Context(), "all").Result()
	if err != nil {
		tb.Fatal(err)
	}
	figure := func(prefix string) (value float64) {
		if match := regexp.MustCompile(`\n` + prefix + `([\d.]+)`).FindStringSubmatch(info); match != nil {
			value, _ = strconv.ParseFloat(match[1], 64)
		}
		return value
	}
	return Usage{
		CPU:   time.Duration((figure("used_cpu_sys:") + figure("used_cpu_user:")) * float64(time.Second)),
		Calls: int(figure("cmdstat_evalsha:calls=")), MemoryBytes: int(figure("used_memory_rss:")),
	}
}
