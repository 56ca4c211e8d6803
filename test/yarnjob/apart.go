package yarnjob

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// waitingJava tells where the container's tokens are, and waits for the proxy that needs them.
const waitingJava = `#!/bin/sh
ln -s "$HADOOP_TOKEN_FILE_LOCATION" '%[1]s/tokens'
until [ -e '%[1]s/ready' ]; do sleep 0.2; done
export JAVA_HOME='%[2]s'
exec "$JAVA_HOME/bin/java" "$@"
`

// Apart is a master's own proxy that is not its parent, and so can be restarted.
type Apart struct {
	*rmproxy.Proxy

	Setup Setup

	home, config string
}

// NewApart takes the prefixes that a manager's options have, for its master's environment and for Hadoop's keys.
func NewApart(tb testing.TB, c *yarn.Cluster, environment, hadoop string) *Apart {
	tb.Helper()
	a := &Apart{home: tb.TempDir(), Setup: Direct(tb)}
	java := filepath.Join(a.home, "bin", "java")
	if err := os.Mkdir(filepath.Dir(java), 0o700); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(java, fmt.Appendf(nil, waitingJava, a.home, c.JavaHome), 0o700); err != nil {
		tb.Fatal(err)
	}
	a.config = fmt.Sprintf("[yarn]\ntoken_file = %q\n", filepath.Join(a.home, "tokens"))
	a.Setup.Options = strings.Fields(environment + "JAVA_HOME=" + a.home)
	for _, rm := range c.ResourceManagers {
		address := loopback.Address()
		a.config += fmt.Sprintf("[[yarn.scheduler]]\nlisten = %q\nupstream = %q\n", address, rm.Scheduler)
		a.Setup.Options = append(a.Setup.Options, strings.Fields(hadoop+rm.SchedulerKey()+"="+address)...)
	}
	return a
}

// Start waits for the master's container, and then starts the proxy, or starts it again.
func (a *Apart) Start(tb testing.TB) {
	tb.Helper()
	await.For(tb, "the master's tokens", 2*time.Minute, func() bool {
		_, err := os.Stat(filepath.Join(a.home, "tokens"))
		return err == nil
	})
	a.Proxy = rmproxy.Start(tb, a.config)
	suite.WriteFile(tb, filepath.Join(a.home, "ready"), "")
}
