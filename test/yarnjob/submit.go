package yarnjob

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/launch/quote"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// Maven Central has Hadoop's classes but not its scripts. These do what those do with HADOOP_CONF_DIR.
const (
	hadoopScript = `#!/bin/sh
case $1 in
classpath) exec echo "$HADOOP_CONF_DIR" ;;
fs) shift; set -- org.apache.hadoop.fs.FsShell "$@" ;;
esac
exec %s -cp "$HADOOP_CONF_DIR":%s "$@"
`
	yarnScript = "#!/bin/sh\nexec %s org.apache.hadoop.yarn.client.cli.ApplicationCLI \"$@\"\n"
)

// A User has a home directory, and in it a key and the archives that `rmproxy submit` has packed.
type User struct {
	cluster *yarn.Cluster
	home    string
}

// NewUser has nothing configured but Hadoop and Tez.
func NewUser(tb testing.TB, c *yarn.Cluster) *User {
	tb.Helper()
	u := &User{cluster: c, home: tb.TempDir()}
	suite.WriteFile(tb, filepath.Join(u.home, "tez-site.xml"), "<configuration/>")
	writeScript(tb, filepath.Join(u.home, "yarn"), fmt.Sprintf(yarnScript, quote.Words(c.Java(u.home)...)))
	return u
}

// Submitting is the setup of a job whose line, with these options, follows `rmproxy submit`.
func (u *User) Submitting(tb testing.TB, options ...string) Setup {
	tb.Helper()
	return Setup{Dir: tb.TempDir(), Options: options, user: u}
}

// Rmproxy runs a command as on the machine that submits.
func (u *User) Rmproxy(tb testing.TB, args ...string) (output string, err error) {
	tb.Helper()
	return process.Run(process.Spec{
		Name: "rmproxy", Dir: u.home, Args: append([]string{rmproxy.Binary(tb)}, args...),
		Env: append(u.cluster.Env(), "PATH="+u.home+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"),
	}, 3*time.Minute)
}

// wrap puts `rmproxy submit` before a client's line, if the setup is a User's.
func (s Setup) wrap(tb testing.TB, client process.Spec) process.Spec {
	tb.Helper()
	if s.user == nil {
		return client
	}
	at := slices.Index(client.Args, "-cp")
	if jars, isHadoop := strings.CutPrefix(client.Args[at+1], s.user.cluster.ConfDir+":"); isHadoop {
		hadoop := filepath.Join(s.Dir, "bin", "hadoop")
		writeScript(tb, hadoop, fmt.Sprintf(hadoopScript, quote.Words(client.Args[:at]...), quote.Words(jars)))
		client.Args = append([]string{hadoop}, client.Args[at+2:]...)
	}
	client.Args = append([]string{rmproxy.Binary(tb), "submit", "--"}, client.Args...)
	client.Env = append(client.Env, "HOME="+s.user.home, "TEZ_CONF_DIR="+s.user.home, "SPARK_CONF_DIR="+s.user.home)
	return client
}

func writeScript(tb testing.TB, path, text string) {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		tb.Fatal(err)
	}
}

// Receivers counts the containers that were launched, and those of them that were given this file.
func (j *Job) Receivers(tb testing.TB, file string) (given, launched int) {
	tb.Helper()
	scripts := j.cluster.ContainerLog(tb, j.ID, "*", "launch_container.sh")
	return strings.Count(scripts, `" "`+file+`"`), strings.Count(scripts, "exec /bin/bash -c ")
}
