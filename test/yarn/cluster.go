// Package yarn runs Hadoop's MiniYARNCluster: real ResourceManagers and
// NodeManagers in one JVM, whose containers are real processes. All nodes share
// the local disk, so there is HDFS only for a test that asks for it.
package yarn

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

//go:embed Cluster.java
var clusterSource string

var clusterJar suite.Shared[string]

// Options describe a cluster. The zero value is the Default one.
type Options struct {
	NodeManagers int    // 0 means 4
	HA           bool   // two ResourceManagers, of which the first starts active
	Protection   string // hadoop.rpc.protection; "" means authentication
	HDFS         bool   // a MiniDFSCluster is the default file system
	Kerberos     bool   // with a MiniKdc; Env then logs a client in
	// WorkerNode adds a second NodeManager to a cluster of one, on the same host. It is kept for
	// WorkerLabel, so that a job's workers cannot use the files that its master has fetched.
	WorkerNode bool

	// Settings go over the harness's own, each into the file that its key
	// belongs in. MapReduce's shuffle service is off unless they turn it on,
	// because it cannot be bound to loopback.
	Settings map[string]string

	JavaOptions []string // for the cluster's JVM
}

// ResourceManager holds one ResourceManager's addresses.
type ResourceManager struct {
	ID        string // "" without HA
	Scheduler string // HOST:PORT
	WebURL    string // the REST and Services APIs
}

// SchedulerKey is the setting from which a master reads this scheduler's address.
func (rm ResourceManager) SchedulerKey() string { return rm.key("scheduler.address") }

func (rm ResourceManager) key(name string) string {
	return strings.TrimSuffix("yarn.resourcemanager."+name+"."+rm.ID, ".")
}

// Cluster is a running cluster.
type Cluster struct {
	ResourceManagers []ResourceManager
	Hosts            []string // of the NodeManagers: 127.0.0.2 and up
	ConfDir          string   // for HADOOP_CONF_DIR
	JavaHome         string

	dir     string
	jars    string
	extras  string // a class path, with HDFS or Kerberos
	kdcJar  string // with Kerberos
	kdc     *process.Process
	control string
	active  atomic.Int32
	process *process.Process
}

// Shared is a cluster that the first test to need it starts for all the others.
type Shared struct {
	Options Options

	cluster suite.Shared[*Cluster]
}

// Get returns the cluster, which lasts as long as the suite.
func (s *Shared) Get(tb testing.TB) *Cluster {
	tb.Helper()
	c, jar := prepare(tb, s.Options)
	return s.cluster.Get(tb, func() (*Cluster, error) {
		suite.Cleanup(c.stop)
		return c, c.start(jar, s.Options)
	})
}

var standard Shared

// Default returns the shared cluster with the default Options.
func Default(tb testing.TB) *Cluster {
	tb.Helper()
	return standard.Get(tb)
}

// Start starts a cluster that lasts as long as the test.
func Start(tb testing.TB, options Options) *Cluster {
	tb.Helper()
	c, jar := prepare(tb, options)
	tb.Cleanup(c.stop)
	if err := c.start(jar, options); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { c.process.ShowIfFailed(tb) })
	return c
}

func prepare(tb testing.TB, options Options) (c *Cluster, jar string) {
	tb.Helper()
	java := jvm.With(tb, component.Hadoop)
	binary, err := filepath.EvalSymlinks(filepath.Join(component.Java.Path(tb), "java"))
	if err != nil {
		tb.Fatal(err)
	}
	c = &Cluster{JavaHome: filepath.Dir(filepath.Dir(binary)), jars: component.Hadoop.Path(tb)}
	if options.HDFS || options.Kerberos {
		c.extras = filepath.Join(component.HadoopExtras.Path(tb), "*")
	}
	if options.Kerberos {
		extras := jvm.With(tb, component.HadoopExtras)
		c.kdcJar = kdcJar.Get(tb, func() (string, error) { return extras.Compile("Kdc", kdcSource) })
	}
	return c, clusterJar.Get(tb, func() (string, error) { return java.Compile("Cluster", clusterSource) })
}

func (c *Cluster) start(jar string, options Options) (err error) {
	jvm.InTurn(func() { err = c.boot(jar, options) })
	return err
}

func (c *Cluster) boot(jar string, options Options) (err error) {
	if c.dir, err = suite.Dir("yarn"); err != nil {
		return err
	}
	c.ConfDir = filepath.Join(c.dir, "conf")
	for i := range cmp.Or(options.NodeManagers, 4) {
		c.Hosts = append(c.Hosts, "127.0.0."+strconv.Itoa(2+i))
	}
	if options.WorkerNode {
		c.Hosts = append(c.Hosts, c.Hosts[0])
	}
	ids := []string{""}
	if options.HA {
		ids = []string{"rm1", "rm2"}
	}
	for _, id := range ids {
		c.ResourceManagers = append(c.ResourceManagers,
			ResourceManager{ID: id, Scheduler: loopback.Address(), WebURL: "http://" + loopback.Address()})
	}
	if err := c.writeConfiguration(options); err != nil {
		return err
	}
	if options.Kerberos {
		if err := c.startKDC(); err != nil {
			return err
		}
	}

	c.control = loopback.Address()
	c.process, err = process.Start(process.Spec{Name: "yarn", Dir: c.dir, Env: c.Env(), Args: slices.Concat(
		// If the test binary dies, the shell takes the SIGKILL. The JVM sees
		// that it has gone, and still has time to end the containers.
		[]string{"sh", "-c", `"$@"; exit $?`, "sh"},
		c.Java(c.dir, strings.Trim(jar+":"+c.extras, ":")),
		[]string{"-Xmx768m", "-Dtest.build.data=" + c.dir, "-Dlog4j.configuration=" + clusterLogging},
		options.JavaOptions,
		[]string{"Cluster", c.control, strconv.Itoa(len(ids))}, c.Hosts,
	)})
	if err != nil {
		return err
	}
	await.Within(5*time.Minute, func() bool {
		err = c.command("ready")
		return err == nil || c.process.Exited()
	})
	if err == nil {
		await.Within(30*time.Second, func() bool {
			err = c.checkNodes()
			return err == nil
		})
	}
	if err != nil {
		return fmt.Errorf("the YARN cluster is not ready: %w\n%s", err, c.process.Tail())
	}
	return nil
}

func (c *Cluster) stop() {
	if c.kdc != nil {
		defer c.kdc.Kill()
	}
	if c.process == nil {
		return
	}
	_ = c.command("halt")                   // It ends without an answer.
	_, _ = c.process.Wait(10 * time.Second) // If it has not ended, the loss of its shell ends it.
	c.process.Kill()
}

func (c *Cluster) command(path string) error {
	_, err := call(http.MethodPost, "http://"+c.control+"/"+path, nil)
	return err
}

// Java begins the command line of a Hadoop client whose temporary files go to
// dir. It needs Env. The caller appends options and a main class.
func (c *Cluster) Java(dir string, extraJars ...string) []string {
	classPath := append([]string{c.ConfDir, filepath.Join(c.jars, "*")}, extraJars...)
	return []string{
		filepath.Join(c.JavaHome, "bin", "java"), "-XX:+UseSerialGC",
		"-Djava.io.tmpdir=" + dir, "-Duser.home=" + dir,
		"-cp", strings.Join(classPath, string(os.PathListSeparator)),
	}
}

// Env is the environment of the cluster's clients. Containers inherit it too.
func (c *Cluster) Env() []string {
	options := append(jvm.Opens("java.lang"),
		"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		// Hadoop looks up the name of every address, and no query should leave this host.
		"-Djdk.net.hosts.file="+filepath.Join(c.ConfDir, "hosts"))
	env := []string{"JAVA_HOME=" + c.JavaHome, "HADOOP_CONF_DIR=" + c.ConfDir}
	if c.kdcJar != "" {
		options = append(options, "-Djava.security.krb5.conf="+c.krb5File())
		env = append(env, "KRB5PRINCIPAL="+principal, "KRB5KEYTAB="+c.keytab()) // These two stay out of containers.
	}
	return append(env, "JAVA_TOOL_OPTIONS="+strings.Join(options, " "))
}

// Active returns the ResourceManager that is active.
func (c *Cluster) Active() ResourceManager { return c.ResourceManagers[c.active.Load()] }

// Failover makes the other ResourceManager active, and returns when every
// NodeManager has joined it. Applications and their containers live on.
func (c *Cluster) Failover(tb testing.TB) {
	tb.Helper()
	if len(c.ResourceManagers) != 2 {
		tb.Fatal("a failover needs Options.HA")
	}
	from := int(c.active.Load())
	for _, command := range []string{"standby/" + strconv.Itoa(from), "active/" + strconv.Itoa(1-from)} {
		if err := c.command(command); err != nil {
			tb.Fatal(err)
		}
	}
	c.active.Store(int32(1 - from))
	await.For(tb, "the NodeManagers to rejoin", 2*time.Minute, func() bool { return c.checkNodes() == nil })
}
