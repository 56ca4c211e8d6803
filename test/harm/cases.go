// Package harm has the cases in which a guard could do more harm than the fault. Each is a
// scripted client on four nodes, run directly or through rmproxy on its default settings.
package harm

import (
	"fmt"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/test/cluster"
)

const (
	slowStart = 15 * time.Second

	jobWorkers    = 8
	refusalLength = 45 * time.Second
	maxCooldown   = time.Minute // the default
)

// Case is a client, a fault, and what the guarded run must achieve.
type Case struct {
	Name    string // for `go test -run`
	Title   string
	Targets []Target

	job       job
	startTime time.Duration // 0: under a second
	fault     fault         // nil: none
	length    time.Duration // of the fault, from the first create; 0 if it has no end
}

// Crowded says that its pods keep the control plane busy for seconds.
func (c Case) Crowded() bool { return c.job.pods >= 100 }

// Cases returns those that take a few minutes at most.
func Cases() []Case {
	var cases []Case
	for _, start := range []time.Duration{0, slowStart} {
		cases = append(cases, startingIn(start,
			registryAway(start), manyTasks(), badNode(start), badNodeAlone(), allNodesBad(),
			quotaFull(refusalLength, start),
			refused("webhook-denies", "A webhook denies", webhook(cluster.Deny), cluster.WebhookName, refusalLength, start),
			refused("webhook-fails", "A webhook fails", webhook(cluster.Fail), "failed calling webhook", refusalLength, start),
			crashes(15*time.Second, start), crashes(35*time.Second, start),
			crashes(80*time.Second, start, wastesAtMost(20)),
		)...)
	}
	return append(cases, largeSlowJob())
}

// LongCases returns those whose fault lasts this long. Their targets are for 10 minutes.
func LongCases(length time.Duration) []Case {
	return slices.Concat(
		startingIn(0, crashes(length, 0, wastesTimesFewer(50)), quotaFull(length, 0)),
		// The first 8 starts alone are more than a fiftieth of what slow workers can waste.
		startingIn(slowStart, crashes(length, slowStart)),
	)
}

// startingIn sets how long the cases' pods take. A limit in time grows by that one start, which
// no way can do without.
func startingIn(start time.Duration, cases ...Case) []Case {
	for i := range cases {
		c := &cases[i]
		if c.startTime = start; start == 0 {
			c.Name += "-fast"
		} else {
			c.Name += "-slow"
			c.Title += "; a start takes " + seconds(start)
		}
	}
	return cases
}

func registryAway(start time.Duration) Case {
	return Case{
		Name: "registry", Title: "30 tasks, 2 a second; the registry is away for 25 s",
		job: tasks(30, time.Second/2), fault: pullsFail, length: 25 * time.Second,
		Targets: []Target{allRunWithin(10*time.Second + 2*start)}, // a stuck pod's start, and then the parked ones'
	}
}

func manyTasks() Case {
	return Case{
		Name: "healthy", Title: "200 healthy tasks at once",
		job:     tasks(200, 0),
		Targets: []Target{allRun},
	}
}

func badNode(start time.Duration) Case {
	return Case{
		Name: "bad-node", Title: "12 workers; one node rejects every pod",
		job: workers(12), fault: oneNodeRejects,
		Targets: []Target{allRunWithin(20*time.Second + start), wastesAtMost(16), noneUnschedulable},
	}
}

func badNodeAlone() Case {
	return Case{
		Name: "one-worker", Title: "1 worker; the emptiest node rejects every pod",
		job: workers(1), fault: emptiestNodeRejects,
		Targets: []Target{allRun, noneUnschedulable},
	}
}

func allNodesBad() Case {
	return Case{
		Name: "all-nodes", Title: "12 workers; all nodes reject every pod for 35 s",
		job: workers(12), fault: allNodesReject, length: 35 * time.Second,
		Targets: []Target{allRun, isOutage, noneUnschedulable},
	}
}

func quotaFull(length, start time.Duration) Case {
	return refused(fmt.Sprintf("quota-%.0fs", length.Seconds()), "A quota is full", neighboursFillQuota, "exceeded quota", length, start)
}

func refused(name, title string, cause fault, words string, length, start time.Duration) Case {
	return Case{
		Name: name, Title: fmt.Sprintf("%s for %s; %d workers", title, seconds(length), jobWorkers),
		job: workers(jobWorkers), fault: cause, length: length,
		Targets: []Target{allRunWithin(6*time.Second + start), oneTryASecond(length), clientReads(words)},
	}
}

// crashes counts its length from the first crash, which comes one start after the first create.
func crashes(length, start time.Duration, more ...Target) Case {
	recovery := allRunWithin(min(max(10*time.Second, length/4), maxCooldown) + 6*time.Second)
	if start > 0 {
		recovery = withinThreeStarts(start)
	}
	return Case{
		Name:  fmt.Sprintf("crash-%.0fs", length.Seconds()),
		Title: fmt.Sprintf("%d workers crash for %s", jobWorkers, seconds(length)),
		job:   workers(jobWorkers), fault: workersCrash, length: start + length,
		Targets: append([]Target{recovery}, more...),
	}
}

func largeSlowJob() Case {
	const start = 20 * time.Second
	return Case{
		Name: "100-workers", Title: "100 workers crash for 25 s; a start takes " + seconds(start),
		job: workers(100), startTime: start, fault: workersCrash, length: start + 25*time.Second,
		Targets: []Target{withinThreeStarts(start)},
	}
}

func seconds(d time.Duration) string {
	return fmt.Sprintf("%g s", d.Round(100*time.Millisecond).Seconds())
}
