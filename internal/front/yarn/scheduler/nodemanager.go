package scheduler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"syscall"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

const (
	// A NodeManager logs each question, so the pause between two grows to a fifth of the youngest container's age.
	shortestPause, longestPause = 500 * time.Millisecond, 5 * time.Second
	questionTimeout             = 5 * time.Second
	// After maxUnanswered questions in a row, time stands in for a node's word.
	maxUnanswered = 3
	// maxQuestions bounds a front's connections to NodeManagers, and maxNodeTokens an attempt's nodes.
	maxQuestions  = 32
	maxNodeTokens = 10_000
)

// An AskNode makes one call to a NodeManager, as hrpc.Ask does.
type AskNode func(ctx context.Context, address string, token hrpc.Token, call hrpc.Call) (hrpc.Reply, error)

// inTurn lets only so many calls be under way. The rest wait, for as long as their context lasts.
func (ask AskNode) inTurn() AskNode {
	turns := make(chan struct{}, maxQuestions)
	return func(ctx context.Context, address string, token hrpc.Token, call hrpc.Call) (hrpc.Reply, error) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			return ask(ctx, address, token, call)
		case <-ctx.Done():
			return hrpc.Reply{}, ctx.Err()
		}
	}
}

// A sighting is what a NodeManager says of a container. The ResourceManager tells only of its end.
type sighting int

const (
	unsighted sighting = iota // it has not said
	absent                    // the master has not started it there
	preparing                 // it fetches the files, or waits for room
	// The rest are its last word.
	launched
	over  // the ResourceManager will say how
	vague // it has the container, and before Hadoop 3 says no more
)

// An inquiry follows the containers on one node until they are launched.
type inquiry struct {
	workers    map[containerID]*worker
	timer      *time.Timer
	due        time.Time
	unanswered int
}

// nodeManagers are asked with the tokens that the ResourceManager gives the master, once for each node.
type nodeManagers struct {
	tokens    map[nodeID]hrpc.Token
	inquiries map[nodeID]*inquiry
	warned    bool
}

func (a *attempt) keepNodeTokens(response wire.Message, list wire.Number) {
	for f := range response.Repeated(list) {
		node, token := readNodeID(f.Message().Message(nodeTokenNode)), f.Message().Message(nodeTokenValue)
		if _, known := a.nodes.tokens[node]; a.options.AskNode != nil && (known || len(a.nodes.tokens) < maxNodeTokens) {
			// Copies, or each would keep its whole reply in memory.
			a.nodes.tokens[node] = hrpc.Token{Identifier: []byte(token.Text(tokenIdentifier)), Password: []byte(token.Text(tokenPassword))}
		}
	}
}

// watch has a new container followed on its node, if that can be asked.
func (a *attempt) watch(id containerID, w *worker) {
	if _, w.watched = a.nodes.tokens[w.node]; !w.watched {
		return
	}
	q := a.nodes.inquiries[w.node]
	if q == nil {
		q = &inquiry{workers: map[containerID]*worker{}}
		a.nodes.inquiries[w.node] = q
	}
	q.workers[id] = w
	if q.timer == nil || time.Until(q.due) > shortestPause && q.timer.Stop() {
		a.askLater(w.node, q, shortestPause)
	}
}

func (a *attempt) askLater(node nodeID, q *inquiry, pause time.Duration) {
	q.due, q.timer = time.Now().Add(pause), time.AfterFunc(pause, func() { a.inquire(node, q) })
}

// inquire does not hold the lock while it waits for the node, so that no heartbeat does.
func (a *attempt) inquire(node nodeID, q *inquiry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.keepsAsking(node, q) {
		return
	}
	asked, token, askedAt := maps.Clone(q.workers), a.nodes.tokens[node], time.Now()
	a.mu.Unlock()
	sightings, err := askAbout(a.options.AskNode, node, token, asked)
	a.mu.Lock()

	if q.unanswered++; err == nil {
		q.unanswered = 0
	}
	if q.unanswered >= maxUnanswered && !a.nodes.warned {
		a.nodes.warned = true
		a.log.Warn("cannot ask a NodeManager whether containers run, so their age decides", "node", node.String(), "cause", err.Error())
	}
	for id, w := range asked {
		if w.endedAt.IsZero() && (err == nil || q.unanswered >= maxUnanswered) {
			a.workers.sighted(w, sightings[id], askedAt)
		}
	}
	if a.keepsAsking(node, q) {
		pause := longestPause
		for _, w := range q.workers {
			pause = min(pause, time.Since(w.grantedAt)/5)
		}
		a.askLater(node, q, max(pause, shortestPause))
	}
}

// keepsAsking ends an inquiry that has nothing left to learn.
func (a *attempt) keepsAsking(node nodeID, q *inquiry) bool {
	maps.DeleteFunc(q.workers, func(_ containerID, w *worker) bool { return !w.endedAt.IsZero() || !w.watched || w.seen >= launched })
	if len(q.workers) == 0 {
		delete(a.nodes.inquiries, node)
	}
	return len(q.workers) > 0
}

func askAbout(ask AskNode, node nodeID, token hrpc.Token, workers map[containerID]*worker) (map[containerID]sighting, error) {
	var request wire.Message
	for _, w := range workers {
		request = request.Append(questionContainers, []byte(w.identity))
	}
	ctx, cancel := context.WithTimeout(context.Background(), questionTimeout)
	defer cancel()
	reply, err := ask(ctx, node.String(), token, hrpc.Call{Protocol: nodeProtocolName, Method: methodStatuses, Body: request})
	sightings := map[containerID]sighting{}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED): // nor can the master start anything there
		for id := range workers {
			sightings[id] = absent
		}
		return sightings, nil
	case err != nil:
		return nil, err
	case reply.Exception != "": // its message may quote the token
		return nil, fmt.Errorf("it answered with %.200s", reply.Exception)
	}
	response, err := wire.Parse(reply.Body)
	for f := range response.Repeated(answerStatuses) {
		sightings[readContainerID(f.Message().Message(statusContainer))] = readSighting(f.Message())
	}
	for f := range response.Repeated(answerFailures) {
		id := readContainerID(f.Message().Message(failureContainer))
		switch message := f.Message().Message(failureException).Text(exceptionMessage); {
		case strings.Contains(message, "is not handled by this NodeManager"):
			sightings[id] = absent
		case strings.Contains(message, "was recently stopped"):
			sightings[id] = over
		}
	}
	return sightings, err
}

func readSighting(status wire.Message) sighting {
	const scheduled, running, paused, completing, done = 1, 2, 3, 4, 5
	switch status.Int(statusSubState, 0) {
	case scheduled:
		return preparing
	case running, paused:
		return launched
	case completing, done: // as after a failed localization too
		return over
	default:
		return vague
	}
}
