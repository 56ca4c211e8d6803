package yarnjob

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// These paths start at a package directly below test/.
const (
	guide      = "../../docs/yarn-setup.md"
	packScript = "../../deploy/yarn/pack.sh"
)

// guideJavaHome is the guide's stand-in for the nodes' JAVA_HOME.
const guideJavaHome = "/usr/lib/jvm/java-17"

// Setup is where a job is submitted from, and the options that put rmproxy beside its master.
type Setup struct {
	Dir     string
	Options []string

	user *User // who puts `rmproxy submit` before the line, if anyone does
}

// Direct is the setup of a job without the proxy.
func Direct(tb testing.TB) Setup {
	tb.Helper()
	return Setup{Dir: tb.TempDir()}
}

// Documented follows the guide: it packs the archive, and takes the options from the
// command below the heading. So the guide cannot drift from what works.
func Documented(tb testing.TB, c *yarn.Cluster, heading string) Setup {
	tb.Helper()
	return Configured(tb, c, heading, "")
}

// Configured is Documented with these further keys in rmproxy.toml.
func Configured(tb testing.TB, c *yarn.Cluster, heading, keys string) Setup {
	tb.Helper()
	text, err := os.ReadFile(guide)
	if err != nil {
		tb.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	_, command, _ := strings.Cut(section, "```sh\n")
	command, _, _ = strings.Cut(command, "```")

	setup := Setup{Dir: pack(tb, c, keys)}
	unquote := strings.NewReplacer("'", "", `\`, "", guideJavaHome, c.JavaHome)
	for line := range strings.Lines(command) {
		if strings.HasPrefix(line, "  -") {
			setup.Options = append(setup.Options, strings.Fields(unquote.Replace(line))...)
		}
	}
	if len(setup.Options) == 0 {
		tb.Fatalf("%s has no options below %q", guide, heading)
	}
	return setup
}

// pack returns a directory with an archive that sets nothing but the keys and the upstreams.
func pack(tb testing.TB, c *yarn.Cluster, keys string) string {
	tb.Helper()
	config := []byte(keys)
	for _, rm := range c.ResourceManagers {
		config = fmt.Appendf(config, "[[yarn.scheduler]]\nupstream = %q\n", rm.Scheduler)
	}
	dir := tb.TempDir()
	suite.WriteFile(tb, filepath.Join(dir, "rmproxy.toml"), string(config))
	script, err := filepath.Abs(packScript)
	if err == nil {
		_, err = process.Run(process.Spec{Name: "pack", Dir: dir, Args: []string{script, "rmproxy.toml", rmproxy.Binary(tb)}}, 2*time.Minute)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return dir
}
