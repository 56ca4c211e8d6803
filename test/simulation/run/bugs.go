package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A bug is planted in the product for one build, and check must catch it.
type bug struct {
	check, story string
	edit
}

var bugs = []bug{
	{"no pod twice", "a create is marked as safe to send again", edit{
		"proxy/send.go", "out.GetBody = reread", `out.GetBody, out.Header["Idempotency-Key"] = reread, nil`,
	}},
	{"no made-up success", "a kept answer is replayed though its pod has gone", edit{
		"internal/front/kube/create.go", "return found != nil && found.UID == uid && found.DeletionTimestamp == nil", "return found == nil || found.UID == uid",
	}},
	{"no parked pod stranded", "a lift that has failed twice is given up", edit{
		"internal/front/kube/parking/lift.go", "err == nil || !l.rest(pause)", "err == nil || try > 0 || !l.rest(pause)",
	}},
	{"the budget exact", "a restart passes over the journal", edit{
		"internal/admission/journal.go", "note.Number > s.Notes {", "note.Number < 0 {",
	}},
	{"the budget exact", "a stuck pod that runs after all stays charged", edit{
		"breaker/trial.go", "		b.spent--\n", "",
	}},
	{"the budget exact", "a budget allows one failure too many", edit{
		"breaker/breaker.go", "b.spent >= b.config.Budget", "b.spent > b.config.Budget",
	}},
	{"no task lost", "a cool-down refuses a client that asks only once", edit{
		"internal/admission/request.go", "r.Fragile && w.policy.Park && !d.urgent", "false",
	}},
}

// faultsPerBug is a tenth of the long run.
const faultsPerBug = "100000"

var violation = regexp.MustCompile(`simulation_test.go:\d+: (.*)\n.*SEED=(\d+)`)

// plantEach takes the bugs whose story has the word.
func plantEach(ctx context.Context, dir, word string) error {
	var errs []error
	for _, b := range bugs {
		if !strings.Contains(b.story, word) {
			continue
		}
		simulation, err := build(ctx, dir, []edit{b.edit}, "-faults", faultsPerBug)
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
			fmt.Printf("planted: %s\n  caught by seed %s: %s\n", b.story, found[2], found[1])
		}
	}
	return errors.Join(errs...)
}
