package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	// aliveAfter outlasts the heartbeat in which a NodeManager would report a crash. Where the
	// node cannot be asked, it also stands in for the news that a container runs.
	aliveAfter = 2 * time.Second
	// A container that is handed back unused within quickRelease, and asked for again within
	// reaskWithin, could not be launched. Both allow for a master's 5 s heartbeat.
	quickRelease = 8 * time.Second
	reaskWithin  = 8 * time.Second
	// slowFetch is how long a container's files may take before that is a fault, if its master gives up.
	slowFetch = time.Minute
	// lateNews is a silence longer than any master's heartbeats explain.
	lateNews = 15 * time.Second
	// unreplacedAfter is how long a master has to ask for a dead worker's replacement.
	unreplacedAfter = 20 * time.Second
	maxUnreplaced   = 1000
)

// A worker is a granted container.
type worker struct {
	identity  string // its ContainerIdProto
	node      nodeID
	request   *containerRequest
	start     *admission.Start
	grantedAt time.Time
	onTrial   bool
	restored  bool

	watched       bool // its node answers for it, so its age decides nothing
	seen          sighting
	launchedAfter time.Time // when it was last known not to run
	running       bool      // as its start has been told

	// Set when it ends.
	endedAt time.Time
	cause   string
}

// workers turns what becomes of containers into news for their starts.
type workers struct {
	live map[containerID]*worker
	// Each of these is in order of time.
	young        []*worker // not yet taken to be running
	released     []*worker // handed back unused: failures if they are asked for again
	unreplaced   []*worker // failed, and not asked for again
	lastAsk      time.Time
	progress     string // the master's, as it is on the wire
	progressedAt time.Time
	// neverRan says that the latest failure came before a launch, so that a launch is news enough.
	neverRan bool
	// The live ones were so at aliveAt, the reply before the last: the last may be a repeat.
	aliveAt, lastReply time.Time
	noted              []*admission.Start // of this reply
}

func (ws *workers) add(id containerID, w *worker) {
	ws.forget(id)
	w.grantedAt, w.launchedAfter = time.Now(), time.Now()
	w.start.Report(admission.Event{Phase: admission.Granted, Node: w.node.String()})
	ws.live[id] = w
	ws.young = append(ws.young, w)
}

// forget is for a container that is granted twice: the server repeats a reply that an earlier proxy did not deliver.
func (ws *workers) forget(id containerID) {
	if restored := ws.take(id); restored != nil {
		end(restored.start)
	}
}

func (ws *workers) take(id containerID) *worker {
	w := ws.live[id]
	if w != nil {
		if delete(ws.live, id); len(ws.live) == 0 {
			ws.live = map[containerID]*worker{} // a map never shrinks
		}
		w.endedAt = time.Now()
	}
	return w
}

func (w *worker) explain(cause blame.Cause) blame.Cause {
	cause.Text, cause.Suspects = fmt.Sprintf("%s (node %s)", cause.Text, w.node), blame.Template|blame.Node
	return cause
}

// fail ends the start. Whether a crash was early enough to count is the core's to say.
func (ws *workers) fail(w *worker, phase admission.Phase, cause blame.Cause, ran time.Duration) {
	cause = w.explain(cause)
	cause.BeforeLaunch = phase == admission.Aborted && w.watched && w.seen != launched
	w.cause, ws.neverRan = cause.Text, cause.BeforeLaunch
	w.start.Report(admission.Event{Phase: phase, Cause: cause, Ran: ran, Late: true})
	end(w.start)
}

// sighted takes a node's word, which was asked for at the given time.
func (ws *workers) sighted(w *worker, seen sighting, at time.Time) {
	w.seen, w.watched = seen, seen != unsighted && seen != vague
	switch age := time.Since(w.grantedAt); {
	case seen == absent, seen == preparing:
		w.launchedAfter = at
		if seen == absent && age > quickRelease || age > slowFetch {
			w.start.Report(admission.Event{Phase: admission.Queued}) // a probe gives its place to another
		}
	case seen == launched && ws.neverRan:
		w.run()
	}
}

func (w *worker) run() {
	w.running = true
	w.start.Report(admission.Event{Phase: admission.Running})
	if w.restored {
		w.start.Report(admission.Event{Phase: admission.Unseen})
	}
}

// notice takes the master's progress from its heartbeat. Tez's and MapReduce's move as tasks get done.
func (ws *workers) notice(request wire.Message) {
	for f := range request.Fields {
		if f.Number == requestProgress && string(f.Raw) != ws.progress {
			if ws.progress != "" {
				ws.progressedAt = time.Now()
			}
			ws.progress = string(f.Raw)
		}
	}
}

func (ws *workers) progressedWith(w *worker) bool { return ws.progressedAt.After(w.grantedAt) }

// unused says that the master cannot have had any use of a container that it gives back now.
func (w *worker) unused() bool {
	switch age := time.Since(w.grantedAt); w.seen {
	case unsighted:
		return age <= aliveAfter
	case absent: // a busy node's last word may be old
		return age <= quickRelease && time.Since(w.launchedAfter) <= aliveAfter
	case preparing:
		return age > slowFetch
	default:
		return false
	}
}

func (ws *workers) release(id containerID) {
	w := ws.take(id)
	switch {
	case w == nil:
	case w.onTrial:
		w.request.released()
		end(w.start)
	case w.unused():
		w.request.lost++
		w.start.Report(admission.Event{Phase: admission.Returned})
		ws.released = append(ws.released, w)
	default:
		ws.dismiss(w)
	}
}

// dismiss is for a container that its master is done with. One that ran while work got done has ended
// well. Tez tells of a task a heartbeat after it has released the container, so any recent progress counts.
func (ws *workers) dismiss(w *worker) {
	if w.seen == launched && (ws.progressedWith(w) || time.Since(ws.progressedAt) < lateNews) {
		w.start.Report(admission.Event{Phase: admission.Succeeded, Ran: time.Since(w.launchedAfter), Late: true})
	}
	end(w.start)
}

// askedFor says that the master wants n containers more. They replace the dead first, and
// then those of the same size that it has just handed back.
func (ws *workers) askedFor(n int, size string) {
	if n == 0 {
		return
	}
	n -= len(ws.unreplaced)
	ws.unreplaced, ws.lastAsk = nil, time.Now()
	ws.released = slices.DeleteFunc(ws.released, func(w *worker) bool {
		if n <= 0 || w.request.kind.size != size || time.Since(w.endedAt) > reaskWithin || ws.progressedWith(w) {
			return false
		}
		n--
		cause := blame.Cause{Text: "the master gave a container back at once and asked for another, as it does when a launch fails"}
		if w.seen == preparing {
			cause.Text = "the master gave up a container whose files had not been fetched, and asked for another"
		}
		ws.fail(w, admission.Aborted, cause, w.endedAt.Sub(w.grantedAt))
		return true
	})
}

func (ws *workers) complete(id containerID, status wire.Message, stableAfter time.Duration) {
	w := ws.take(id)
	if w == nil {
		return
	}
	ws.noted = append(ws.noted, w.start)
	defer w.start.NoteEnd()
	phase, cause := readEnding(status)
	ran, known := ws.lifetime(w, status, stableAfter)
	switch {
	case status.Int(statusExit, exitUnset) == exitStopped:
		ws.dismiss(w)
		return
	case phase == admission.Crashed && !known:
		end(w.start)
	case phase == admission.Crashed:
		ws.fail(w, phase, cause, max(ran-w.launchedAfter.Sub(w.grantedAt), 0))
	case phase == admission.Aborted:
		ws.fail(w, phase, cause, ran)
	default:
		w.start.Report(admission.Event{Phase: phase, Ran: time.Since(w.launchedAfter), Late: true})
	}
	if phase != admission.Succeeded {
		w.request.lost++
	}
	// A master may hear of a death from the worker itself, and ask before the server tells.
	askedAlready := ws.lastAsk.After(w.grantedAt) && time.Since(ws.lastAsk) < aliveAfter
	if w.start.Failed() && !askedAlready && len(ws.unreplaced) < maxUnreplaced {
		ws.unreplaced = append(ws.unreplaced, w)
	}
}

// lifetime runs from the grant to the news of a container's end, unless that was late. It then goes by the
// time in the diagnostics, if that fits what was seen.
func (ws *workers) lifetime(w *worker, status wire.Message, stableAfter time.Duration) (ran time.Duration, known bool) {
	seenAt := w.grantedAt
	if ws.aliveAt.After(seenAt) {
		seenAt = ws.aliveAt
	}
	at, dated := readEndTime(status)
	// A node may tell late. Its clock may also be wrong, but that cannot change the verdict on a young container.
	young := time.Since(w.grantedAt) < stableAfter && time.Since(seenAt) >= lateNews
	if dated = dated && (!at.Before(seenAt) || young && !at.Before(w.grantedAt)); dated && time.Since(at) > aliveAfter {
		return at.Sub(w.grantedAt), true
	}
	return time.Since(w.grantedAt), dated || time.Since(seenAt) < lateNews
}

// awaitNotes comes before the master has a reply, whose news the server will never repeat.
func (ws *workers) awaitNotes() {
	for _, start := range ws.noted {
		start.AwaitNote()
	}
	ws.noted = nil
}

// review follows each reply, which is the only evidence that the others are still alive.
func (ws *workers) review() {
	ws.aliveAt, ws.lastReply = ws.lastReply, time.Now()
	ws.young = slices.DeleteFunc(ws.young, func(w *worker) bool {
		if w.endedAt.IsZero() && !w.running && (!w.watched || w.seen == launched) && time.Since(w.launchedAfter) >= aliveAfter {
			w.run()
		}
		return w.running || !w.endedAt.IsZero()
	})
	for ; len(ws.released) > 0 && time.Since(ws.released[0].endedAt) >= reaskWithin; ws.released = ws.released[1:] {
		end(ws.released[0].start)
	}
}

// retold says that a reply was lost, so that the master may hear of a death only now.
func (ws *workers) retold() {
	for _, w := range ws.unreplaced {
		w.endedAt = time.Now()
	}
}

// takeUnreplaced returns, once, the failures that the master has let pass.
func (ws *workers) takeUnreplaced() (count int, lastCause string) {
	for ; len(ws.unreplaced) > 0 && time.Since(ws.unreplaced[0].endedAt) >= unreplacedAfter; ws.unreplaced = ws.unreplaced[1:] {
		count, lastCause = count+1, ws.unreplaced[0].cause
	}
	return count, lastCause
}

func (ws *workers) close() {
	for _, w := range append(slices.Collect(maps.Values(ws.live)), ws.released...) {
		w.endedAt = time.Now() // which ends the questions about it
		end(w.start)
	}
	*ws = workers{}
}
