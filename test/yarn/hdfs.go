package yarn

import "testing"

// An Outage is a way in which HDFS fails.
type Outage string

// The outages.
const (
	MissingFiles Outage = "files"    // all that jobs have staged is moved away
	NameNodeDown Outage = "namenode" // its port refuses connections
	DataNodeDown Outage = "datanode" // the only one
)

// Break begins an outage. The cluster needs Options.HDFS.
func (c *Cluster) Break(tb testing.TB, outage Outage) {
	tb.Helper()
	c.order(tb, "break/"+string(outage))
}

// Mend ends it.
func (c *Cluster) Mend(tb testing.TB, outage Outage) {
	tb.Helper()
	c.order(tb, "mend/"+string(outage))
}

// WorkerLabel is the node label that only Options.WorkerNode has.
const WorkerLabel = "workers"

// OpenWorkerNode gives that node its label. Until then nothing can be placed there.
func (c *Cluster) OpenWorkerNode(tb testing.TB) {
	tb.Helper()
	c.order(tb, "label/"+WorkerLabel)
}

func (c *Cluster) order(tb testing.TB, command string) {
	tb.Helper()
	if err := c.command(command); err != nil {
		tb.Fatal(err)
	}
}

func (c *Cluster) labelSettings() map[string]string {
	const root = "yarn.scheduler.capacity.root."
	return map[string]string{
		"yarn.node-labels.enabled":           "true",
		"yarn.node-labels.fs-store.root-dir": "file://" + c.dir + "/labels",

		root + "accessible-node-labels." + WorkerLabel + ".capacity":         "100",
		root + "default.accessible-node-labels":                              WorkerLabel,
		root + "default.accessible-node-labels." + WorkerLabel + ".capacity": "100",
	}
}
