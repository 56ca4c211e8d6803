package yarnjob

import (
	"maps"
	"testing"

	"github.com/rmproxy/rmproxy/test/yarn"
)

// host is the cluster's only NodeManager. Flink must be told beforehand where to
// listen, or it takes every interface.
const host = "127.0.0.2"

var shared = yarn.Shared{Options: forJobs(yarn.Options{})}

// Cluster returns the cluster that these jobs share.
func Cluster(tb testing.TB) *yarn.Cluster {
	tb.Helper()
	return shared.Get(tb)
}

// StartCluster starts one that lasts as long as the test.
func StartCluster(tb testing.TB, options yarn.Options) *yarn.Cluster {
	tb.Helper()
	return yarn.Start(tb, forJobs(options))
}

func forJobs(options yarn.Options) yarn.Options {
	options.NodeManagers = 1
	settings := map[string]string{"yarn.nodemanager.aux-services": "mapreduce_shuffle", "mapreduce.shuffle.port": "0"}
	if options.WorkerNode {
		clear(settings) // A JVM has room for the metrics of only one shuffle service.
	}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	return options
}
