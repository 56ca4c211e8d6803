package harm

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Target is one thing that a guarded run must achieve.
type Target struct {
	Text string
	// Met reads the direct outcome only in the LongCases.
	Met func(guarded, direct Outcome) bool
}

var (
	allRun = Target{"all run", func(o, _ Outcome) bool { return o.Lost == 0 }}

	noneUnschedulable = Target{"no pod unschedulable", func(o, _ Outcome) bool { return o.Unschedulable == 0 }}

	isOutage = Target{"an outage, with no node barred", func(o, _ Outcome) bool { return o.Opened && o.Barred == 0 }}
)

func allRunWithin(limit time.Duration) Target {
	return Target{"all run within " + seconds(limit), func(o, _ Outcome) bool { return o.Lost == 0 && o.Recovery <= limit }}
}

func withinThreeStarts(start time.Duration) Target {
	return Target{
		"all run within " + seconds(3*start) + " of the first good probe",
		func(o, _ Outcome) bool { return o.Lost == 0 && o.SinceGoodStart <= 3*start },
	}
}

func wastesAtMost(limit int) Target {
	return Target{fmt.Sprintf("at most %d wasted", limit), func(o, _ Outcome) bool { return o.Wasted <= limit }}
}

func wastesTimesFewer(times int) Target {
	return Target{
		fmt.Sprintf("%d times fewer wasted than direct", times),
		func(guarded, direct Outcome) bool { return times*guarded.Wasted <= direct.Wasted },
	}
}

// oneTryASecond is over the whole fault, and so counts the first creates too.
func oneTryASecond(length time.Duration) Target {
	return Target{"at most one try a second", func(o, _ Outcome) bool { return o.Tries <= int(length.Seconds()) }}
}

// quotaConflict is the server's own answer to a create that races with another for a quota.
const quotaConflict = "Operation cannot be fulfilled on resourcequotas"

func clientReads(words string) Target {
	return Target{"the cause in every refusal", func(o, _ Outcome) bool {
		lacks := func(text string) bool {
			return !strings.Contains(text, words) && !strings.HasPrefix(text, quotaConflict)
		}
		return len(o.Refusals) > 0 && !slices.ContainsFunc(o.Refusals, lacks)
	}}
}
