package admission

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/limiter"
)

// Status is a workload at one moment. Its JSON form is part of the admin API.
type Status struct {
	Name        string        `json:"name"`
	State       breaker.State `json:"state"`
	Admitted    int           `json:"admitted"`
	Refused     int           `json:"refused"`
	Collapsed   int           `json:"collapsed"`
	Starting    int           `json:"starting"`
	Started     int           `json:"started"`
	Failed      int           `json:"failed"`
	LastFailure string        `json:"last_failure"`
	// NextProbe is the end of the cool-down, while the state is open.
	NextProbe time.Time `json:"next_probe,omitzero"`
	// BudgetLeft is what remains of Budget, where there is one.
	Budget     int `json:"budget"`
	BudgetLeft int `json:"budget_left"`
	// Waiting is the number of requests that are being held.
	Waiting int `json:"waiting"`
	// Abandoned is the number of callers who have hung up while they were held.
	Abandoned int `json:"abandoned"`
	// Parked is the number of workers that exist, and are kept from starting.
	Parked int `json:"parked"`
	// AtFault is "template", "node", "namespace", "server" or "".
	AtFault string `json:"at_fault"`
	// AtCreate says that the creates themselves fail, so that a dry run may end the cool-down early.
	AtCreate bool `json:"at_create,omitempty"`
	// AfterResume is the state that a pause covers.
	AfterResume breaker.State `json:"after_resume,omitempty"`
	// BarredNodes are those that new workers are steered round.
	BarredNodes []string `json:"barred_nodes,omitempty"`
	// Running is the number of workers that are known to run now.
	Running int `json:"running"`
	// HeldSince is when the outage began, while the state is open or recovering.
	HeldSince time.Time `json:"held_since,omitzero"`
	Profile   Profile   `json:"-"`
}

// A Workload is one job's limiter, breaker and ledger of starts.
type Workload struct {
	name    string
	profile Profile
	core    *Core
	limiter *limiter.Limiter
	breaker *breaker.Breaker
	// overruled counts the outcomes of starts that only observe mode let through.
	overruled *breaker.Breaker
	outbox    outbox
	links     failureLinks

	// Guarded by the core's lock.
	lastAsked time.Time
	expiry    *time.Timer

	mu                           sync.Mutex
	policy                       Policy
	occupied                     [slots]int // starts in each slot
	admitted, refused, collapsed int
	abandoned, notes             int
	demands                      map[*Demand]bool
	lastNews                     time.Time       // of any start
	named                        map[*Start]bool // starts that a front can find again after a restart
	ended                        []endedWorker
	faltering                    map[*Start]blame.Cause
	firstTries                   map[string]*Start // by task
	queueing                     queueing
	nodes                        *blame.Nodes
	steering                     blame.Cluster // what Steer was last told
	reviewing                    bool          // a timer is set to review the nodes
	refusedAt                    blame.Place   // of the latest create that failed
	losses                       Losses
	turnover                     turnover
	nodeFailedAt, otherFailedAt  time.Time // the latest failure on a node that withdraws, and of any other
	lot                          lot
	share                        share
	burst                        burst
	troubles                     map[string]*trouble // by template
}

var newBreaker = breaker.Snapshot{State: breaker.Closed}

// newWorkload is called with the core's lock held.
func newWorkload(core *Core, name string, profile Profile, saved breaker.Snapshot) (*Workload, error) {
	policy := core.policies(name, profile)
	w := &Workload{core: core, name: name, profile: profile, policy: policy, demands: map[*Demand]bool{}, named: map[*Start]bool{}}
	w.share.lobby, w.lot.templates = make(chan struct{}, 1), map[string]int{}
	w.faltering, w.turnover.unrefuted = map[*Start]blame.Cause{}, map[*Start]string{}
	w.nodes, w.firstTries = blame.NewNodes(w.log), map[string]*Start{}
	var err error
	if w.limiter, err = limiter.New(policy.Limiter); err != nil {
		return nil, err
	}
	// The bucket fills up during an outage, and must not let the backlog go in one burst.
	hooks := breaker.Hooks{Changed: w.changed, Room: w.limiter.Wake, Recovered: w.limiter.Drain}
	if w.breaker, err = breaker.Restore(policy.Breaker, hooks, saved); err != nil {
		return nil, err
	}
	w.overruled, err = breaker.New(withoutBudget(policy.Breaker), breaker.Hooks{})
	return w, err
}

func withoutBudget(config breaker.Config) breaker.Config {
	config.Budget = 0
	return config
}

// Reset closes the breaker and refills the budget.
func (w *Workload) Reset() {
	w.breaker.Reset()
	w.outbox.serve()
	w.core.MarkUnsaved() // the state may be the same
}

// Pause stops admission until Resume.
func (w *Workload) Pause() {
	w.breaker.Pause()
	w.outbox.serve()
}

// Resume ends a pause.
func (w *Workload) Resume() {
	w.breaker.Resume()
	w.outbox.serve()
}

// Name is the workload's name.
func (w *Workload) Name() string { return w.name }

// Policy returns the settings in force. Observe mode leaves duplicates to the resource manager.
func (w *Workload) Policy() Policy {
	w.mu.Lock()
	defer w.mu.Unlock()
	policy := w.policy
	if w.core.Observing() {
		policy.DedupeTTL = 0
	}
	return policy
}

// Status reports the state and the counts.
func (w *Workload) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, overruled := w.breaker.Status(), w.overruled.Status()
	status := Status{
		Name: w.name, State: b.State, AfterResume: b.AfterResume,
		Admitted: w.admitted, Refused: w.refused, Collapsed: w.collapsed,
		Starting: w.occupied[startingSlot], Started: b.Started + overruled.Started, Failed: b.Failed + overruled.Failed,
		LastFailure: cmp.Or(b.LastFailure, overruled.LastFailure), Budget: w.policy.Breaker.Budget,
		Running: w.occupied[runningSlot], HeldSince: b.Since.Round(time.Millisecond), Profile: w.profile,
		AtCreate: b.AtCreate, Abandoned: w.abandoned, Parked: w.occupied[parkedSlot], BarredNodes: slices.Sorted(maps.Keys(w.nodes.Avoid())),
	}
	switch {
	case b.AtCreate:
		status.AtFault = w.core.creates.AtFault(w.refusedAt).String()
	case inOutage(b) && !w.nodeFailedAt.IsZero() && w.otherFailedAt.Before(b.Since.Add(-w.policy.Breaker.Window)):
		status.AtFault = blame.Node.String()
	case inOutage(b):
		status.AtFault = blame.Template.String()
	case len(status.BarredNodes) > 0:
		status.AtFault = blame.Node.String()
	}
	for d := range w.demands {
		if d.recall != nil {
			status.Waiting++
		}
	}
	if b.State == breaker.Open {
		status.NextProbe = time.Now().Add(b.RetryIn).Round(time.Millisecond)
	}
	if b.State != breaker.Exhausted && b.AfterResume != breaker.Exhausted {
		status.BudgetLeft = max(status.Budget-b.Spent, 0)
	}
	return status
}

func (w *Workload) setPolicy(policy Policy) error {
	w.mu.Lock()
	retimes := policy.StartTimeout != w.policy.StartTimeout
	w.policy = policy
	for s := range w.named {
		if retimes && s.retime != nil {
			s.retime()
		}
	}
	w.mu.Unlock()
	return errors.Join(w.breaker.Reconfigure(policy.Breaker), w.overruled.Reconfigure(withoutBudget(policy.Breaker)),
		w.limiter.Reconfigure(policy.Limiter))
}

func (w *Workload) roomUnderCapsLocked() int {
	return min(roomUnder(w.policy.MaxStarting, w.occupied[startingSlot]), roomUnder(w.policy.MaxLive, w.liveLocked()))
}

func roomUnder(limit, used int) int { return cmp.Or(limit, math.MaxInt) - used }

func (w *Workload) liveLocked() int { return w.occupied[startingSlot] + w.occupied[runningSlot] }

// idle reports whether a new workload in this one's place would admit no more than it.
func (w *Workload) idle() bool {
	bucketFull := w.limiter.Delay(w.Policy().Limiter.Burst) == 0
	return bucketFull && w.empty() && w.breaker.Status().State == breaker.Closed
}

func (w *Workload) empty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.liveLocked() == 0 && w.occupied[parkedSlot] == 0 && len(w.demands) == 0
}

// quietFor is the time since the last ask or news. It needs the core's lock.
func (w *Workload) quietFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return min(time.Since(w.lastAsked), time.Since(w.lastNews))
}
