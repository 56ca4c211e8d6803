// Package scheduler is the front between YARN's application masters and the
// ResourceManager's scheduler port.
//
// A master asks for containers with absolute counts, on a heartbeat that must never be
// held and in which it does not repeat itself. So the front refuses nothing. It keeps
// the master's demand, shows the ResourceManager only the part that is admitted, and
// adds the rest to later heartbeats.
package scheduler

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// silentFor outlasts the 15 minutes after which a ResourceManager gives a master up.
const silentFor = 20 * time.Minute

// Settings are the choices that only this front has.
type Settings struct {
	// NodeFailures failed starts on one NodeManager, while others run workers, put it on
	// the blacklist for BlacklistFor. At most MaxBlacklisted of the cluster is there at
	// one time, rounded up; with 0 none is.
	NodeFailures   int
	BlacklistFor   time.Duration
	MaxBlacklisted float64
	// FailOnBudget ends an application whose budget is spent, instead of blocking it.
	FailOnBudget bool
	// RestartUnreplaced ends an attempt that does not replace a dead worker, if its number
	// is below MaxAttempts. The protocol does not say how many an application may have.
	RestartUnreplaced bool
	MaxAttempts       int
}

// Options are what a front needs.
type Options struct {
	Core *admission.Core
	// Keys is given the tokens that replace those which it has.
	Keys *hrpc.Keyring
	// AskNode finds out whether containers run. Without it their age decides.
	AskNode AskNode
	// NotesIn is a directory in memory, below which the front leaves notes for the next process. With "" it leaves none.
	NotesIn  string
	Profile  admission.Profile
	Settings Settings
	Log      *slog.Logger
}

// Front serves the relays to all the ResourceManagers of one cluster.
type Front struct {
	options  Options
	warnings *rate.Limiter
	notes    *notebook

	mu       sync.Mutex
	attempts map[applicationID]*attempt // the latest of each; the core bounds them
	ended    bool
}

// New returns a front that knows no application.
func New(options Options) *Front {
	if options.AskNode != nil {
		options.AskNode = options.AskNode.inTurn()
	}
	return &Front{
		options: options, warnings: rate.NewLimiter(rate.Every(time.Minute), 10),
		notes: newNotebook(options.NotesIn, options.Log), attempts: map[applicationID]*attempt{},
	}
}

// Handle is an hrpc.Handler.
func (f *Front) Handle(identifier []byte, call hrpc.Call, server hrpc.Invoke) (hrpc.Reply, error) {
	id, ok := attemptOfToken(identifier)
	request, err := wire.Parse(call.Body)
	if !ok || err != nil || call.Protocol != protocolName {
		f.Unreadable(identifier, "its calls are not those of an application master")
		return server(call)
	}
	workload, err := f.options.Core.Workload(id.workload(), f.options.Profile)
	if err != nil {
		f.Unreadable(identifier, err.Error())
		return server(call)
	}
	a := f.attempt(id, workload)
	if a == nil {
		return server(call)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer func() {
		if a.save() || time.Since(a.notedAt) >= renewNoteAfter {
			a.writeNote()
		}
	}()
	if a.observing = f.options.Core.Observing(); a.workload != workload {
		a.workload = workload // the core forgot an idle one while its master was silent
		a.requests.moveTo(workload)
	}
	a.recall()
	_, a.unwrapping = f.options.Keys.Password(identifier)
	switch {
	case a.closed:
	case call.Method == methodRegister:
		return a.register(call, server)
	case call.Method == methodAllocate:
		return a.allocate(request, server)
	case call.Method == methodFinish:
		return a.finish(call, server)
	}
	return server(call)
}

// Farewell is for hrpc.Options. A master that is told that it is not registered connects again at
// once, where after a broken connection it sleeps for 30 s.
func (f *Front) Farewell(identifier []byte) (hrpc.Reply, bool) {
	id, _ := attemptOfToken(identifier)
	f.mu.Lock()
	a := f.attempts[id.application]
	f.mu.Unlock()
	if a == nil || a.id != id {
		return hrpc.Reply{}, false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.canPart() {
		return hrpc.Reply{}, false
	}
	a.resumeAt(wrongID) // the master has had the last reply
	return hrpc.Reply{Exception: exceptionNotRegistered, Message: "rmproxy is restarting"}, true
}

// Unreadable warns that a master's traffic is only being copied.
func (f *Front) Unreadable(identifier []byte, reason string) {
	if !f.warnings.Allow() {
		return
	}
	log := f.options.Log
	if id, ok := attemptOfToken(identifier); ok {
		log = log.With("workload", id.workload())
	}
	log.Error("application is unguarded", "cause", reason)
}

// Fail has the workload's application finished as failed, at its master's next heartbeat.
// It returns false if the workload is none of this front's.
func (f *Front) Fail(workload, cause string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.attempts {
		if a.id.workload() == workload {
			a.failure.Store(&cause)
			return true
		}
	}
	return false
}

// MastersEnded says that no process will need this one's notes, so that Close removes them.
func (f *Front) MastersEnded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended = true
}

// Close forgets every application. Close the relays first.
func (f *Front) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.attempts {
		if f.dropLocked(a); f.ended {
			f.notes.remove(a.id)
		}
	}
}

// attempt returns nil for one that a later attempt has replaced.
func (f *Front) attempt(id attemptID, workload *admission.Workload) *attempt {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := f.attempts[id.application]
	switch {
	case a != nil && a.id.number > id.number:
		return nil
	case a != nil && a.id == id:
		a.expiry.Reset(silentFor)
		return a
	case a != nil:
		f.dropLocked(a)
		f.notes.remove(a.id)
	}
	a = newAttempt(id, workload, f.options, f.notes)
	a.expiry = time.AfterFunc(silentFor, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.attempts[id.application] == a {
			f.dropLocked(a)
			f.notes.remove(id)
		}
	})
	f.attempts[id.application] = a
	return a
}

func (f *Front) dropLocked(a *attempt) {
	a.expiry.Stop()
	delete(f.attempts, a.id.application)
	go func() { // its lock may be held by a call to a server that hangs
		a.mu.Lock()
		defer a.mu.Unlock()
		a.close()
	}()
}
