package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

const (
	hdfsOutage  = 2 * time.Minute
	hdfsWorkers = 4
)

// asksForWorkers matches what Flink and Spark log.
var asksForWorkers = regexp.MustCompile(`Requesting new TaskExecutor container|unlocalized container requests`)

// An hdfsSide is one job in an outage of HDFS, and what that cost it.
type hdfsSide struct {
	*yarnjob.Job

	wasted int
	back   time.Duration // from the outage's end until all its workers were launched
}

// FLINK-10868 as it was reported: containers cannot start because HDFS is away.
func TestYARNFilesMissingFromHDFS(t *testing.T) {
	long(t)
	replayHDFSOutage(t, yarn.MissingFiles, 6, "does not exist")
}

func TestYARNNameNodeDown(t *testing.T) {
	long(t)
	replayHDFSOutage(t, yarn.NameNodeDown, 6, "Connection refused")
}

// A NodeManager tries for a long time before each of these failures, so there is less of a storm to save.
func TestYARNDataNodeDown(t *testing.T) {
	long(t)
	replayHDFSOutage(t, yarn.DataNodeDown, 2, "Could not obtain block")
}

func replayHDFSOutage(t *testing.T, outage yarn.Outage, timesFewer int, cause string) {
	t.Helper()
	c := yarnjob.StartCluster(t, yarn.Options{HDFS: true, WorkerNode: true})
	squares := yarnjob.NewSquares(t, 1000, hdfsWorkers)
	release := squares.Stall(t)
	start := func(kind yarnJobKind, setup yarnjob.Setup, options ...string) *hdfsSide {
		setup.Options = append(setup.Options, options...)
		return &hdfsSide{Job: kind.submit(t, c, setup, squares)}
	}
	flink, spark := yarnJobKind{submit: yarnjob.Flink}, yarnJobKind{submit: yarnjob.Spark}
	const flinkLabel, sparkLabel = "-Dyarn.taskmanager.node-label=" + yarn.WorkerLabel, "spark.yarn.executor.nodeLabelExpression=" + yarn.WorkerLabel
	pairs := map[string][2]*hdfsSide{
		"Flink": {start(flink, yarnjob.Documented(t, c, "Flink"), flinkLabel), start(flink, yarnjob.Direct(t), flinkLabel)},
		// On its own limit, Spark without the proxy gives up within seconds and leaves nothing to compare with.
		"Spark": {
			start(spark, yarnjob.Documented(t, c, "Spark"), "--conf", sparkLabel),
			start(spark, yarnjob.Direct(t), "--conf", sparkLabel, "--conf", "spark.executor.maxNumFailures=1000"),
		},
	}
	var sides []*hdfsSide
	for _, pair := range pairs {
		sides = append(sides, pair[:]...)
	}
	for _, side := range sides {
		await.For(t, side.ID+" to ask for its workers", 2*time.Minute, func() bool {
			time.Sleep(400 * time.Millisecond)
			return asksForWorkers.MatchString(side.MasterLog(t))
		})
	}

	c.Break(t, outage)
	c.OpenWorkerNode(t)
	end := time.Now().Add(hdfsOutage)
	for _, side := range sides {
		await.For(t, "a worker of "+side.ID, 30*time.Second, func() bool { return len(side.Workers(t)) > 0 })
	}
	time.Sleep(time.Until(end))
	c.Mend(t, outage)
	mended := time.Now()
	await.For(t, "every job to have its workers", 3*time.Minute, func() bool {
		time.Sleep(500 * time.Millisecond)
		for _, side := range sides {
			if launched := c.Launches(side.ID) - 1; side.back == 0 && launched >= hdfsWorkers {
				side.back, side.wasted = time.Since(mended), len(side.Workers(t))-launched
			}
		}
		return !slices.ContainsFunc(sides, func(side *hdfsSide) bool { return side.back == 0 })
	})

	for _, pair := range pairs {
		c.Kill(t, pair[1].ID)
	}
	release()
	for name, pair := range pairs {
		guarded, direct := pair[0], pair[1]
		t.Logf("measured: %s wasted %d containers and was back after %.0f s; without the proxy %d and %.0f s",
			name, guarded.wasted, guarded.back.Seconds(), direct.wasted, direct.back.Seconds())
		if guarded.wasted*timesFewer > direct.wasted || guarded.back > direct.back+hdfsOutage/4 {
			t.Errorf("%s: want %d times fewer containers, and at most %v more", name, timesFewer, hdfsOutage/4)
		}
		summary := wantJobToSucceed(t, c, guarded.Job)
		if !strings.Contains(guarded.Output(t), squares.Result()) {
			t.Errorf("%s did not print %s", name, squares.Result())
		}
		if summary.Failed != guarded.wasted {
			t.Errorf("%s: the proxy counted %+v, want %d failed", name, summary, guarded.wasted)
		}
		changes := slices.DeleteFunc(guarded.ProxyLines(t), func(line yarnjob.Line) bool { return line.To == "" })
		if len(changes) == 0 || !strings.Contains(changes[0].Cause, cause) {
			t.Errorf("%s: the breaker did not open with %q in its cause: %+v", name, cause, changes)
		}
	}
}
