// Package config reads rmproxy's TOML file and gives each workload its policy.
//
// A key is one line in Config.keys or rules.keys, which drive reading, checking
// and printing alike. Its default stands in Default or defaultRules.
package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// maxFileSize is also the most that a ConfigMap holds.
const maxFileSize = 1 << 20

// Config is a checked configuration. Its methods are safe for concurrent use.
type Config struct {
	Mode       Mode
	Kubernetes Kubernetes
	YARN       YARN
	Mesos      Mesos
	Admin      Admin
	Tracing    Tracing
	State      State
	Spark      Spark
	Fleet      Fleet

	hasKubernetes bool  // the file has that table, if only an empty one
	shared        layer // the limiter, breaker and dedupe keys outside any [[policy]]
	overrides     []override
	overrule      func(*Config) // is applied to later texts of the file too
	path, text    string        // of the file, if Load read it
}

const modeKey = "mode"

// Mode says what the proxy does with its decisions.
type Mode string

const (
	// Enforce holds and refuses creates.
	Enforce Mode = "enforce"
	// Observe decides, counts and traces, but lets every create go at once.
	Observe Mode = "observe"
)

// Kubernetes is the [kubernetes] table.
type Kubernetes struct {
	Listen string
	// Kubeconfig is empty for the in-cluster or the user's usual one.
	Kubeconfig string
	// TLSCert and TLSKey are both set or both empty.
	TLSCert, TLSKey string
	// WorkloadLabels are tried in order; the first that a pod has names its workload.
	WorkloadLabels []string
	Steering       blame.Cluster
}

// Admin is the [admin] table.
type Admin struct {
	Listen string
	// TokenFile is empty if only callers on loopback may make changes.
	TokenFile string
}

// Tracing is the [tracing] table.
type Tracing struct {
	// Endpoint is empty if the environment names the collector, or there is none.
	Endpoint string
	// UIURL is where the operator's browser finds Jaeger, or empty.
	UIURL string
}

// State is the [state] table.
type State struct {
	// File is empty if no state outlives the process.
	File string
}

// Default returns the configuration of an empty file.
func Default() *Config {
	return &Config{
		Mode: Enforce,
		Kubernetes: Kubernetes{
			Listen:         "127.0.0.1:7470",
			WorkloadLabels: []string{"spark-app-selector", "workflows.argoproj.io/workflow", "dag_id", "app"},
			Steering:       defaultSteering,
		},
		YARN:  defaultYARN(),
		Mesos: defaultMesos(),
		Admin: Admin{Listen: "127.0.0.1:7471"},
		Spark: defaultSpark(),
		Fleet: defaultFleet(),
	}
}

// keys lists the keys that hold for the whole process, bound to c.
func (c *Config) keys() []key {
	steering := &c.Kubernetes.Steering
	return slices.Concat([]key{
		oneOf(Enforce, Observe).key(modeKey, &c.Mode),
		address.key(kubernetesListenKey, &c.Kubernetes.Listen),
		filePath.key("kubernetes.kubeconfig", &c.Kubernetes.Kubeconfig),
		filePath.key("kubernetes.tls_cert", &c.Kubernetes.TLSCert),
		filePath.key("kubernetes.tls_key", &c.Kubernetes.TLSKey),
		labelKey.listKey("kubernetes.workload_labels", &c.Kubernetes.WorkloadLabels),
	}, steeringKeys("kubernetes", &steering.Failures, &steering.BanFor, &steering.MaxShare), c.YARN.keys(), c.Mesos.keys(), []key{
		address.key(adminListenKey, &c.Admin.Listen),
		filePath.key("admin.token_file", &c.Admin.TokenFile),
		optionalURL.key("tracing.endpoint", &c.Tracing.Endpoint),
		optionalURL.key("tracing.ui_url", &c.Tracing.UIURL),
		filePath.key("state.file", &c.State.File),
		durationOrZero.key("spark.give_up_after", &c.Spark.GiveUpAfter),
	}, c.Fleet.keys())
}

// Parse reads the contents of a file called name. Its error has a line for
// each mistake, in the file's order: "NAME:LINE: key: what is wrong".
func Parse(name string, data []byte) (*Config, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is too large, want 1 MiB at most", name)
	}
	r := &report{file: name}
	c := Default()
	if root := parseDocument(r, data); root != nil {
		c.decode(r, root)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// The listeners that have a default address.
const (
	kubernetesListenKey = "kubernetes.listen"
	adminListenKey      = "admin.listen"
)

const freePort = "127.0.0.1:0"

// ServesKubernetes reports whether the Kubernetes front runs: it does if the
// file has a [kubernetes] table, or gives the proxy nothing else to do.
func (c *Config) ServesKubernetes() bool {
	return c.hasKubernetes || len(c.YARN.Scheduler)+len(c.YARN.REST)+len(c.Mesos.Masters) == 0
}

// Private returns a copy in which each listener that the file gives no address
// takes a free loopback port, so that any number of proxies can share a host.
func (c *Config) Private() *Config { return c.Overruled((*Config).takeFreePorts) }

func (c *Config) takeFreePorts() {
	if c.shared[kubernetesListenKey] == nil {
		c.Kubernetes.Listen = freePort
	}
	if c.shared[adminListenKey] == nil {
		c.Admin.Listen = freePort
	}
	if c.shared[mesosListenKey] == nil && len(c.Mesos.Masters) > 0 {
		c.Mesos.Listen = freePort
	}
	for _, routes := range []*[]Route{&c.YARN.Scheduler, &c.YARN.REST} {
		*routes = slices.Clone(*routes)
		for i, route := range *routes {
			(*routes)[i].Listen = cmp.Or(route.Listen, freePort)
		}
	}
}

// listenNodes returns the address of every listener, in the file's order after the defaults.
func (c *Config) listenNodes() []*node {
	orDefault := func(name, address string) *node {
		return cmp.Or(c.shared[name], &node{name: name, text: address, parent: &node{}})
	}
	nodes := []*node{orDefault(adminListenKey, c.Admin.Listen)}
	if c.ServesKubernetes() {
		nodes = append(nodes, orDefault(kubernetesListenKey, c.Kubernetes.Listen))
	}
	if len(c.Mesos.Masters) > 0 {
		nodes = append(nodes, orDefault(mesosListenKey, c.Mesos.Listen))
	}
	for _, name := range []string{schedulerKey, restKey} {
		if routes := c.shared[name]; routes != nil {
			for _, route := range routes.children {
				nodes = append(nodes, find(route, "listen", unstable.String))
			}
		}
	}
	nodes = slices.DeleteFunc(nodes, func(n *node) bool { return !n.good() })
	slices.SortStableFunc(nodes, func(a, b *node) int { return a.line - b.line })
	return nodes
}

func (c *Config) checkPorts(r *report) {
	taken := map[uint64]*node{}
	for _, n := range c.listenNodes() {
		_, port, _ := splitAddress(n.text)
		if first := taken[port]; first != nil {
			r.add(n.problemf("port %d is taken by %s, want a port for each", port, first.path()))
		} else if port != 0 {
			taken[port] = n
		}
	}
}

// Load reads and parses the file at path.
func Load(path string) (*Config, error) {
	text, err := Read(path)
	if err != nil {
		return nil, fmt.Errorf("read configuration: %w", err)
	}
	c, err := Parse(path, []byte(text))
	if err == nil {
		c.path, c.text = path, text
	}
	return c, err
}

// Read returns a file's text, cut off just past the size that Parse takes.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	return string(data), err
}

// Source returns the file that Load read, and what it held then. Both are empty if there was none.
func (c *Config) Source() (path, text string) { return c.path, c.text }

// Overruled returns a copy with keys that the proxy's surroundings decide, whatever the file
// says now or later.
func (c *Config) Overruled(overrule func(*Config)) *Config {
	copied := *c
	copied.overrule = overrule
	overrule(&copied)
	return &copied
}

// Revise parses a later text of the same file. It also names the keys that differ from c's
// and that a running proxy cannot change.
func (c *Config) Revise(text string) (next *Config, needRestart []string, err error) {
	if next, err = Parse(c.path, []byte(text)); err != nil {
		return nil, nil, err
	}
	if c.overrule != nil {
		c.overrule(next)
	}
	if next.ServesKubernetes() != c.ServesKubernetes() {
		needRestart = append(needRestart, "kubernetes")
	}
	before := c.keys()
	for i, k := range next.keys() {
		if k.name != modeKey && !strings.HasPrefix(k.name, fleetPrefix) && k.show() != before[i].show() {
			needRestart = append(needRestart, k.name)
		}
	}
	return next, needRestart, nil
}

// Observing stands in for a file that Load has refused: the defaults, with nothing held or
// refused. A server still follows the file, and takes it up once it is mended.
func Observing(path string) *Config {
	c := Default()
	c.Mode, c.path = Observe, path
	return c
}
