package yarn

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

//go:embed Kdc.java
var kdcSource string

var kdcJar suite.Shared[string]

// principal is that of the servers, and of whoever submits a job.
const principal = "hadoop/localhost@EXAMPLE.COM"

const krb5Conf = `[libdefaults]
  default_realm = EXAMPLE.COM
  udp_preference_limit = 1
  dns_lookup_kdc = false
[realms]
  EXAMPLE.COM = {
    kdc = %s:%s
  }
`

// Login returns what a job logs in with, if the cluster has Kerberos.
func (c *Cluster) Login() (name, keytab string, ok bool) { return principal, c.keytab(), c.kdc != nil }

func (c *Cluster) keytab() string { return filepath.Join(c.dir, "hadoop.keytab") }

func (c *Cluster) krb5File() string { return filepath.Join(c.dir, "krb5.conf") }

func (c *Cluster) startKDC() (err error) {
	port := loopback.Port()
	if err := os.WriteFile(c.krb5File(), fmt.Appendf(nil, krb5Conf, loopback.Host, port), 0o600); err != nil {
		return err
	}
	name, _, _ := strings.Cut(principal, "@")
	c.kdc, err = process.Start(process.Spec{Name: "kdc", Dir: c.dir, Env: c.Env(),
		Args: append(c.Java(c.dir, c.extras, c.kdcJar), "-Xmx64m", "Kdc", port, c.keytab(), name)})
	if err != nil {
		return err
	}
	ready := func() bool { return strings.Contains(c.kdc.Log(), "the keytab is written") }
	if await.Within(2*time.Minute, func() bool { return ready() || c.kdc.Exited() }); !ready() {
		return fmt.Errorf("the KDC is not ready:\n%s", c.kdc.Tail())
	}
	return nil
}

func (c *Cluster) kerberosSettings() map[string]string {
	settings := map[string]string{
		"hadoop.security.authentication":            "kerberos",
		"dfs.block.access.token.enable":             "true",
		"ignore.secure.ports.for.testing":           "true",
		"dfs.web.authentication.kerberos.principal": principal,
	}
	for _, server := range []string{"yarn.resourcemanager", "yarn.nodemanager"} {
		settings[server+".principal"], settings[server+".keytab"] = principal, c.keytab()
	}
	for _, server := range []string{"dfs.namenode", "dfs.datanode"} {
		settings[server+".kerberos.principal"], settings[server+".keytab.file"] = principal, c.keytab()
	}
	return settings
}
