package yarn

import (
	"cmp"
	"encoding/xml"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rmproxy/rmproxy/test/loopback"
)

const clusterLogging = "cluster-log4j.properties"

const consoleLogging = `log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{HH:mm:ss.SSS} %p %c{1}: %m%n
`

const auditLogging = `log4j.logger.http.requests=WARN
log4j.logger.org.apache.hadoop.yarn.server.resourcemanager.RMAuditLogger=INFO,audit
log4j.appender.audit=org.apache.log4j.FileAppender
log4j.appender.audit.file=` + auditLog + `
log4j.appender.audit.layout=org.apache.log4j.PatternLayout
log4j.appender.audit.layout.ConversionPattern=%d{yyyy-MM-dd'T'HH:mm:ss.SSSXXX}\t%m%n
`

func (c *Cluster) settings(options Options) map[string]string {
	classPath := c.ConfDir + "," + filepath.Join(c.jars, "*")
	settings := map[string]string{
		"fs.defaultFS":                    "file:///",
		"hadoop.tmp.dir":                  filepath.Join(c.dir, "tmp"),
		"hadoop.rpc.protection":           cmp.Or(options.Protection, "authentication"),
		"hadoop.registry.zk.quorum":       loopback.Address(),
		"hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",

		"mapreduce.framework.name":          "yarn",
		"mapreduce.application.classpath":   classPath,
		"yarn.app.mapreduce.am.staging-dir": filepath.Join(c.dir, "staging"),
		"yarn.application.classpath":        classPath,
		"yarn.webapp.api-service.enable":    "true",

		"yarn.minicluster.fixed.ports":  "true",
		"yarn.minicluster.use-rpc":      "true",
		"yarn.resourcemanager.hostname": loopback.Host,

		// Room for all tests at once. Nothing enforces a container's size.
		"yarn.minicluster.yarn.nodemanager.resource.memory-mb": "65536",
		"yarn.nodemanager.resource.cpu-vcores":                 "256",
		"yarn.scheduler.minimum-allocation-mb":                 "128",
		"yarn.scheduler.capacity.root.queues":                  "default",
		"yarn.scheduler.capacity.root.default.capacity":        "100",
		"yarn.scheduler.capacity.maximum-am-resource-percent":  "1",

		"yarn.resourcemanager.placement-constraints.handler":      "scheduler",
		"yarn.resourcemanager.am.max-attempts":                    "4",
		"yarn.resourcemanager.connect.retry-interval.ms":          "500",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "250",
		"yarn.nodemanager.env-whitelist":                          "PATH,JAVA_HOME,HADOOP_CONF_DIR,JAVA_TOOL_OPTIONS",

		// These would scan the disk and every process, once for each node.
		"yarn.nodemanager.disk-health-checker.enable":   "false",
		"yarn.nodemanager.container-monitor.enabled":    "false",
		"yarn.nodemanager.resource-monitor.interval-ms": "0",

		"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",

		// Fewer threads than the defaults, which are meant for a thousand nodes.
		"yarn.resourcemanager.client.thread-count":                  "8",
		"yarn.resourcemanager.scheduler.client.thread-count":        "8",
		"yarn.resourcemanager.resource-tracker.client.thread-count": "4",
		"yarn.nodemanager.container-manager.thread-count":           "4",
	}
	for _, rm := range c.ResourceManagers {
		settings[rm.SchedulerKey()] = rm.Scheduler
		settings[rm.key("webapp.address")] = strings.TrimPrefix(rm.WebURL, "http://")
		settings[rm.key("hostname")] = loopback.Host
		for _, name := range []string{"address", "admin.address", "resource-tracker.address"} {
			settings[rm.key(name)] = loopback.Address()
		}
	}
	if options.HA {
		maps.Copy(settings, map[string]string{
			"yarn.resourcemanager.ha.enabled":                    "true",
			"yarn.resourcemanager.ha.rm-ids":                     "rm1,rm2",
			"yarn.resourcemanager.ha.automatic-failover.enabled": "false",
			"yarn.resourcemanager.cluster-id":                    "test",
			"yarn.resourcemanager.recovery.enabled":              "true",
			"yarn.resourcemanager.fs.state-store.uri":            "file://" + filepath.Join(c.dir, "state"),

			"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "0",
		})
	}
	if options.HDFS {
		settings["fs.defaultFS"], settings["dfs.replication"] = "hdfs://"+loopback.Address(), "1"
		settings["yarn.app.mapreduce.am.staging-dir"] = "/user"
	}
	if options.Kerberos {
		maps.Copy(settings, c.kerberosSettings())
	}
	if options.WorkerNode {
		maps.Copy(settings, c.labelSettings())
	}
	maps.Copy(settings, options.Settings)
	return settings
}

func (c *Cluster) writeConfiguration(options Options) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	files := map[string]string{
		"hosts":            loopback.Host + " localhost " + hostname + "\n",
		"log4j.properties": consoleLogging,
		clusterLogging:     consoleLogging + auditLogging,
	}
	sites := map[string][]property{}
	settings := c.settings(options)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		sites[siteOf(key)] = append(sites[siteOf(key)], property{key, settings[key]})
	}
	for name, properties := range sites {
		text, err := xml.MarshalIndent(site{Properties: properties}, "", "  ")
		if err != nil {
			return err
		}
		files[name] = string(text)
	}
	err = os.Mkdir(c.ConfDir, 0o700)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(c.ConfDir, name), []byte(text), 0o600))
	}
	return err
}

type site struct {
	XMLName    xml.Name   `xml:"configuration"`
	Properties []property `xml:"property"`
}

type property struct {
	Name  string `xml:"name"`
	Value string `xml:"value"`
}

func siteOf(key string) string {
	switch {
	case strings.HasPrefix(key, "yarn.scheduler.capacity."):
		return "capacity-scheduler.xml"
	case strings.HasPrefix(key, "mapreduce."), strings.HasPrefix(key, "yarn.app.mapreduce."):
		return "mapred-site.xml"
	case strings.HasPrefix(key, "dfs."):
		return "hdfs-site.xml"
	case strings.HasPrefix(key, "yarn."):
		return "yarn-site.xml"
	default:
		return "core-site.xml"
	}
}
