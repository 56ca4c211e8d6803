package simulation

import (
	"fmt"
	"math/rand/v2"
	"time"
)

var namespaces = []string{"red", "blue"}

// A plan is all that the two runs of a seed have in common.
type plan struct {
	seed      uint64
	storm     time.Duration
	workloads []*workload
	tasks     []*task
	quotas    map[string]quotaSpell // by namespace

	// These are for the run through the proxy alone.
	strict                    bool
	odds                      [faults]float64
	restartEvery, reloadEvery time.Duration
}

type workload struct {
	*manager
	index     int
	namespace string
	name      string // as the proxy knows it
	selector  string // of the proxy's watch
}

// A task is one piece of work, with its bad luck. A fault that it meets is mended at a fixed
// time, so that a later start never fares worse than an earlier one.
type task struct {
	*workload
	id      int
	askedAt time.Duration
	image   string
	// trouble befalls its pods until mendedAt.
	trouble  fault
	mendedAt time.Duration
}

type spell struct{ from, to time.Duration }

func (s spell) covers(at time.Duration) bool { return s.from <= at && at < s.to }

type quotaSpell struct {
	spell
	pods int
}

// mostOdds are the highest chances that a request, a create, an event or a new watch is hit.
var mostOdds = [faults]float64{
	lostAnswer: 0.2, lostRequest: 0.06, lateWrite: 0.06, slowRequest: 0.1, serverError: 0.06, throttle: 0.04,
	hangUp: 0.2, lostReply: 0.2, doubled: 0.3,
	lateEvent: 0.95, stalledEvent: 0.01, repeatedEvent: 0.9, cutWatch: 0.05, silentWatch: 0.002, expiredWatch: 0.1,
}

func newPlan(seed uint64) *plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := &plan{seed: seed, storm: between(r, 30*time.Second, 150*time.Second), quotas: map[string]quotaSpell{}}
	// Each episode leaves some kinds out, which would otherwise hide the effects of others.
	for f, most := range mostOdds {
		if r.IntN(8) > 0 {
			p.odds[f] = most * (0.5 + 0.5*r.Float64())
		}
	}
	// What the budget may miss could hide what it must not, so a third of the episodes leave out the usual excuses.
	if p.strict = r.IntN(3) == 0; p.strict {
		p.odds[expiredWatch], p.odds[lostAnswer] = 0, 0
	}
	p.restartEvery = []time.Duration{4 * time.Second, 10 * time.Second, 30 * time.Second, time.Hour}[r.IntN(4)]
	p.reloadEvery = between(r, 4*time.Second, 20*time.Second)
	for i, m := range r.Perm(len(managers))[:3] {
		load := &workload{manager: managers[m], index: i, namespace: namespaces[r.IntN(len(namespaces))]}
		load.name, load.selector = load.namespace+"/"+load.kind, load.label+"="+load.kind
		if load.makesJobs {
			load.selector = jobNameLabel
		}
		p.workloads = append(p.workloads, load)
		p.addTasks(r, load)
		if r.IntN(3) == 0 {
			p.quotas[load.namespace] = quotaSpell{p.spell(r), 1 + r.IntN(12)}
		}
	}
	return p
}

func (p *plan) spell(r *rand.Rand) spell {
	from := between(r, 0, p.storm)
	return spell{from, from + between(r, 5*time.Second, 2*time.Minute)}
}

// addTasks has them asked for in bursts, during the storm.
func (p *plan) addTasks(r *rand.Rand, load *workload) {
	type outage struct {
		spell
		trouble fault
		image   int
	}
	images, outages := 1+r.IntN(2), make([]outage, r.IntN(4))
	for i := range outages {
		outages[i] = outage{p.spell(r), []fault{badNode, badImage, crash}[r.IntN(3)], r.IntN(images)}
	}
	for range 4 + r.IntN(8) {
		at := between(r, 0, p.storm-time.Second)
		for range 1 + r.IntN(12) {
			image := r.IntN(images)
			t := &task{workload: load, id: len(p.tasks), askedAt: at + between(r, 0, 300*time.Millisecond), image: fmt.Sprint("work:", image)}
			for _, o := range outages {
				if o.covers(t.askedAt) && (o.image == image || o.trouble == badNode) {
					t.trouble, t.mendedAt = o.trouble, o.to
				}
			}
			p.tasks = append(p.tasks, t)
		}
	}
}

// luckOf is the same in both runs, for one try of a task.
func (p *plan) luckOf(t *task, try int) *rand.Rand {
	return rand.New(rand.NewPCG(p.seed, uint64(t.id+1)<<32|uint64(try)))
}

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}
