package mesos

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const (
	// The master keeps a declined offer from the framework for between these times. The longer bounds
	// the wait after a reset or a resume.
	shortestRefusal, longestRefusal = 500 * time.Millisecond, 5 * time.Second
	// answerTime is what a framework is given to use the offers of a probe before it gets others.
	answerTime = 500 * time.Millisecond
	// A REVIVE that comes within promptedWithin of a task's end asks for its replacement, and a later one for new work.
	promptedWithin = 3 * time.Second
	maxAgents      = 50_000
)

// A pace turns the core's room for starts into offers. An offer is for whichever task the
// framework likes, so offers flow for as long as any of its templates has room.
type pace struct {
	agents    map[string]agent // by id
	templates map[string]*usage
	// failedOn has the agents of recent failures, and of all in an outage. "" stands for a failure that is no agent's.
	failedOn map[string]time.Time
	// mended has the avoided agents on which a task has run since the last one failed.
	mended     map[string]bool
	unreplaced int // failed tasks that no launch has followed

	launchedAt, endedAt time.Time
	// A probe's offers may suit no task. Each round without a launch has twice as many.
	probedAt time.Time
	unused   int
	// lookedAt is when offers last went in spite of an outage, and triedShunnedAt when those of avoided agents did.
	lookedAt, triedShunnedAt time.Time
	hasNewWork               bool
}

type agent struct {
	hostname  string
	offeredAt time.Time
}

type usage struct {
	live   int
	usedAt time.Time // of its latest launch, or good end
}

func newPace() pace {
	return pace{agents: map[string]agent{}, templates: map[string]*usage{}, failedOn: map[string]time.Time{}, mended: map[string]bool{}}
}

func (p *pace) see(offers []offer) {
	if len(p.agents) > maxAgents {
		clear(p.agents)
	}
	for _, o := range offers {
		p.agents[o.Agent.Value] = agent{o.Hostname, time.Now()}
	}
}

func (p *pace) launched(t *task) {
	if p.templates[t.template] == nil {
		p.templates[t.template] = new(usage)
	}
	p.launchedAt, p.unreplaced, p.unused = time.Now(), max(p.unreplaced-1, 0), 0
	p.templates[t.template].live++
	p.templates[t.template].usedAt, t.launchedAt = p.launchedAt, p.launchedAt
}

func (p *pace) ran(t *task) {
	if t.launchedAt.After(p.failedOn[t.agent]) {
		p.mended[t.agent] = true
	}
}

func (p *pace) ended(t *task, news admission.Event) {
	p.templates[t.template].live--
	if p.endedAt = time.Now(); news.Phase != admission.Failed {
		p.templates[t.template].usedAt = p.endedAt
		return
	}
	delete(p.mended, t.agent)
	if p.unreplaced++; news.Cause.Suspects&blame.Node == 0 {
		p.failedOn[""] = p.endedAt
	} else if len(p.failedOn) < maxAgents {
		p.failedOn[t.agent] = p.endedAt
	}
}

// forgetTemplates follows a launch, so that the latest are never forgotten.
func (p *pace) forgetTemplates(after time.Duration) {
	maps.DeleteFunc(p.templates, func(_ string, u *usage) bool { return u.live == 0 && p.launchedAt.Sub(u.usedAt) > after })
}

func (p *pace) revived() {
	p.hasNewWork = p.hasNewWork || time.Since(p.endedAt) > promptedWithin
}

func (p *pace) choose(w *admission.Workload, shunned []string, offers []offer) (keep []bool, refuseFor time.Duration) {
	policy := w.Policy().Breaker
	room, template := p.room(w)
	shunned = p.avoided(w, shunned)
	outage := room != admission.Unbounded && w.Outage(template)
	if !outage {
		maps.DeleteFunc(p.failedOn, func(_ string, at time.Time) bool { return time.Since(at) > policy.Window })
	}

	// An avoided agent comes last. It is tried now and then, since no other may suit the framework.
	patience := policy.MaxCooldown
	if p.unreplaced > 0 {
		patience = policy.Cooldown
	}
	triesShunned := room > 0 && min(time.Since(p.launchedAt), time.Since(p.triedShunnedAt)) >= patience
	var good, last []int
	for _, i := range rand.Perm(len(offers)) {
		if !slices.Contains(shunned, offers[i].Hostname) {
			good = append(good, i)
		} else if triesShunned {
			last = append(last, i)
		}
	}
	candidates := slices.Concat(good, last)

	n := len(candidates)
	switch {
	case room == admission.Unbounded:
	case outage && p.hasNewWork && time.Since(p.lookedAt) >= policy.Cooldown:
		p.lookedAt = time.Now() // it may be of a template that is not held
	case outage && p.failedOnlyOn(shunned) && len(good) > 0:
		n = len(good) // only they can show whether the agent is at fault
	case room == 0 || time.Since(p.probedAt) < answerTime:
		n = 0
	case n > 0:
		n = min(n, max(room, 2*p.unused))
		p.probedAt, p.unused = time.Now(), max(p.unused, n)
	}
	if p.hasNewWork = p.hasNewWork && n < len(good); n > len(good) {
		p.triedShunnedAt = time.Now()
	}

	keep, refuseFor = make([]bool, len(offers)), longestRefusal
	for _, i := range candidates[:n] {
		keep[i] = true
	}
	switch {
	case room == 0 && n < len(offers):
		refuseFor = w.Withhold(template, len(offers)-n).RetryAfter
	case n < len(candidates):
		refuseFor = 0
	}
	return keep, min(max(refuseFor, shortestRefusal), longestRefusal)
}

// avoided narrows the agents that the core shuns. One that is only a suspect is avoided so
// that others may show how they fare, which needs others.
func (p *pace) avoided(w *admission.Workload, shunned []string) []string {
	maps.DeleteFunc(p.mended, func(agent string, _ bool) bool { return !slices.Contains(shunned, agent) })
	if len(shunned) == 0 {
		return nil
	}
	barred, hasOthers := w.Avoid(), false
	for _, a := range p.agents {
		hasOthers = hasOthers || time.Since(a.offeredAt) < longestRefusal && !slices.Contains(shunned, a.hostname)
	}
	return slices.DeleteFunc(shunned, func(agent string) bool { return p.mended[agent] || barred[agent].IsZero() && !hasOthers })
}

// room is the most that any of the framework's templates has.
func (p *pace) room(w *admission.Workload) (room int, template string) {
	if len(p.templates) == 0 {
		return w.Room(""), ""
	}
	room = -1
	for name := range p.templates {
		if r := w.Room(name); r > room {
			if room, template = r, name; room == admission.Unbounded {
				break
			}
		}
	}
	return room, template
}

func (p *pace) failedOnlyOn(agents []string) bool {
	for agent := range p.failedOn {
		if !slices.Contains(agents, agent) {
			return false
		}
	}
	return len(p.failedOn) > 0
}
