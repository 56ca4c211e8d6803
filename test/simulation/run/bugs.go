package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A bug is planted in the product for one build, and check must catch it.
type bug struct {
	front        front
	check, story string
	edit
}

const scheduler = "internal/front/yarn/scheduler/"

var bugs = []bug{
	{kubernetes, "no pod twice", "a create is marked as safe to send again", edit{
		"proxy/send.go", "out.GetBody = reread", `out.GetBody, out.Header["Idempotency-Key"] = reread, nil`,
	}},
	{kubernetes, "no made-up success", "a kept answer is replayed though its pod has gone", edit{
		"internal/front/kube/create.go", "return found != nil && found.UID == uid && found.DeletionTimestamp == nil", "return found == nil || found.UID == uid",
	}},
	{kubernetes, "no parked pod stranded", "a lift that has failed twice is given up", edit{
		"internal/front/kube/parking/lift.go", "err == nil || !l.rest(pause)", "err == nil || try > 0 || !l.rest(pause)",
	}},
	{kubernetes, "the budget exact", "a restart passes over the journal", edit{
		"internal/admission/journal.go", "note.Number > s.Notes {", "note.Number < 0 {",
	}},
	{kubernetes, "the budget exact", "a restart forgets the notes that a save has set aside", edit{
		"internal/state/journal.go", "[]string{j.covered, j.path}", "[]string{j.path}",
	}},
	{kubernetes, "the budget exact", "a stuck pod that runs after all stays charged", edit{
		"breaker/trial.go", "		b.spent--\n", "",
	}},
	{kubernetes, "the budget exact", "a budget allows one failure too many", edit{
		"breaker/breaker.go", "b.spent >= b.config.Budget", "b.spent > b.config.Budget",
	}},
	{kubernetes, "no task lost", "a cool-down refuses a client that asks only once", edit{
		"internal/admission/request.go", "r.Fragile && w.policy.Park && !d.urgent", "false",
	}},

	{yarn, "nothing twice", "a restarted proxy fetches a reply that the master has had", edit{
		scheduler + "heartbeat.go", "!a.unconfirmed {\n\t\t\ta.resumeAt(id)", "!a.unconfirmed {\n\t\t\ta.resumeAt(id - 1)",
	}},
	{yarn, "no made-up success", "a repeated heartbeat gets an empty reply", edit{
		scheduler + "heartbeat.go", "hrpc.Reply{Body: h.reply}", "hrpc.Reply{}",
	}},
	{yarn, "nothing stranded", "an ask is never withdrawn", edit{
		scheduler + "container_request.go", "return n != r.atServer", "return n > 0 && n != r.atServer",
	}},
	{yarn, "the budget exact", "a restart forgets the containers that it was following", edit{
		scheduler + "snapshot.go", "a.workers.restore(id, saved)", "end(saved.Start)",
	}},
	{yarn, "no task lost", "a registration whose answer was lost is refused", edit{
		scheduler + "attempt.go", " || a.registrationLost)", ")",
	}},

	{mesos, "nothing twice", "a repeated ACCEPT is sent on", edit{
		"internal/front/mesos/accept.go", `repeat && key != ""`, "repeat && false",
	}},
	{mesos, "no made-up success", "an ACCEPT that was refused is remembered as taken", edit{
		"internal/front/mesos/accept.go", "case err != nil || answer.Status != http.StatusAccepted:", "case err != nil:",
	}},
	{mesos, "nothing stranded", "offers are withheld, and not declined", edit{
		"internal/front/mesos/decline.go", "s.send(decline, declineWait)", "error(nil)",
	}},
	{mesos, "the budget exact", "a failure that is first heard in a reconciliation is missed", edit{
		"internal/front/mesos/outcome.go", ` || status.State == "TASK_FAILED")`, ")",
	}},
	{mesos, "no task lost", "a master that gives no answer is reported with 502", edit{
		"internal/front/mesos/front.go", "status = http.StatusServiceUnavailable", "status = http.StatusBadGateway",
	}},
}

var violation = regexp.MustCompile(`_test.go:\d+: (.*)\n.*SEED=(\d+)`)

// plantEach takes the bugs whose story has the word. Each must be caught within the long run.
func plantEach(ctx context.Context, dir string, chosen []front, word string) error {
	var errs []error
	for _, b := range bugs {
		if !slices.Contains(chosen, b.front) || !strings.Contains(b.story, word) {
			continue
		}
		simulation, err := b.front.build(ctx, dir, []edit{b.edit}, "-faults", strconv.Itoa(b.front.shareOf(*faults)))
		if err != nil {
			return fmt.Errorf("%s: %w", b.story, err)
		}
		out, _ := simulation.CombinedOutput() // it should fail
		switch found := violation.FindStringSubmatch(string(out)); {
		case found == nil || !strings.HasPrefix(found[1], b.check+":"):
			errs = append(errs, fmt.Errorf("%q has missed that %s:\n%s", b.check, b.story, out))
		case strings.Contains(string(out), "did not repeat itself"):
			errs = append(errs, fmt.Errorf("the seed that shows that %s does not replay:\n%s", b.story, out))
		default:
			fmt.Printf("planted for %s: %s\n  caught by seed %s: %s\n", b.front.name, b.story, found[2], found[1])
		}
	}
	return errors.Join(errs...)
}
