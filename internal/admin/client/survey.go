package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin"
)

const maxRetold, maxQuoteWidth = 10, 200

// PrintSurvey prints every workload of a cluster, or the named one. It fails if no proxy could be read.
func PrintSurvey(out io.Writer, survey admin.Survey, workload string, asJSON bool) (err error) {
	if workload != "" {
		if survey.Workloads, err = named(survey, workload); err != nil {
			return err
		}
		survey.Groups = slices.DeleteFunc(slices.Clone(survey.Groups), func(g admin.Group) bool { return !slices.Contains(g.Workloads, workload) })
	}
	var text string
	switch now := time.Now(); {
	case asJSON:
		text, err = indented(survey)
	case workload != "":
		var portraits []string
		for _, w := range survey.Workloads {
			portraits = append(portraits, "At the proxy of pod "+printable(w.Pod)+observed(w)+":\n"+portrait(w.Workload, now))
		}
		text = strings.Join(portraits, "\n") + groups(survey) + gaps(survey)
	default:
		text = surveyTable(survey, now) + tally(survey) + groups(survey) + gaps(survey)
	}
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	if err == nil && survey.Proxies == 0 && len(survey.Unread) > 0 {
		return errors.New("no proxy could be read")
	}
	return err
}

// ActOnSurvey gives an order at each pod that has the workload, and prints the states that follow.
func ActOnSurvey(out io.Writer, survey admin.Survey, workload string, order func(pod string) (admin.Workload, error)) error {
	found, err := named(survey, workload)
	if err != nil {
		return err
	}
	var errs []error
	for _, w := range found {
		switch now, err := order(w.Pod); {
		case errors.Is(err, admin.ErrNotDone):
			errs = append(errs, fmt.Errorf("pod %s: %s", w.Pod, printable(err.Error())))
		case err != nil:
			errs = append(errs, fmt.Errorf("pod %s: %s\n%s", w.Pod, printable(err.Error()), undecided))
		default:
			_, err = fmt.Fprintf(out, "%s is %s at pod %s; next try: %s\n", printable(workload), state(now), w.Pod, nextTry(now, time.Now()))
			errs = append(errs, err)
		}
	}
	if len(survey.Unread) > 0 {
		_, err = fmt.Fprintf(out, "! Not asked: %s with a proxy that could not be read. `rmproxy status` lists them.\n", admin.Count(len(survey.Unread), "pod"))
	}
	return errors.Join(append(errs, err)...)
}

func named(survey admin.Survey, workload string) ([]admin.Found, error) {
	found := slices.DeleteFunc(slices.Clone(survey.Workloads), func(w admin.Found) bool { return w.Name != workload })
	if len(found) == 0 {
		return nil, fmt.Errorf("no workload is named %q at the proxies that were read in %s; `rmproxy status -A` lists them all%s",
			workload, survey.Scope, strings.TrimRight(gaps(admin.Survey{Unread: survey.Unread}), "\n"))
	}
	return found, nil
}

func surveyTable(survey admin.Survey, now time.Time) string {
	if len(survey.Workloads) == 0 {
		return ""
	}
	rows := [][]string{{"WORKLOAD", "POD", "STATE", "HELD FOR", "NEXT TRY", "RUNNING", "PARKED", "AT FAULT", "CAUSE"}}
	for _, w := range survey.Workloads {
		namespace, _, _ := strings.Cut(w.Name, "/")
		rows = append(rows, []string{
			w.Name, strings.TrimPrefix(w.Pod, namespace+"/"), state(w.Workload) + observed(w), heldFor(w.Workload, now), nextTry(w.Workload, now),
			strconv.Itoa(w.Running), strconv.Itoa(w.Parked), cmp.Or(w.AtFault, "-"), clip(presentCause(w.Workload), maxCauseWidth),
		})
	}
	return columns(rows) + "\n"
}

// presentCause leaves out a failure that is over, and did not lead to the pause that holds the workload now.
func presentCause(w admin.Workload) string {
	switch {
	case w.Limited():
		return cmp.Or(w.Limit, "the rate limit")
	case w.AtFault != "" || w.Failing():
		return cmp.Or(w.LastFailure, "-")
	case w.State == breaker.Paused:
		return "paused by an operator"
	case w.Parked > 0:
		return "parked pods go as fast as the rate allows"
	default:
		return "-"
	}
}

func observed(w admin.Found) string {
	if w.Observing {
		return ", not enforced"
	}
	return ""
}

// tally comes last and tells the most urgent cases again, since the top of a long table has left the screen.
func tally(survey admin.Survey) string {
	held := slices.DeleteFunc(slices.Clone(survey.Workloads), func(w admin.Found) bool { return !w.Held() || w.Observing })
	var b strings.Builder
	fmt.Fprintf(&b, "Held back: %d of %s, from %s with a proxy in %s\n",
		len(held), admin.Count(len(survey.Workloads), "workload"), admin.Count(survey.Proxies, "pod"), printable(survey.Scope))
	for _, w := range held[:min(len(held), maxRetold)] {
		b.WriteString("  " + printable(w.Name+": "+presentCause(w.Workload)) + "\n")
		if line := rootLine(cmp.Or(w.LogTail, w.Detail)); line != "" && w.Failing() {
			b.WriteString("    > " + printable(clip(line, maxQuoteWidth)) + "\n")
		}
	}
	if len(held) > maxRetold {
		fmt.Fprintf(&b, "  and %d more\n", len(held)-maxRetold)
	}
	return b.String()
}

// rootLine guesses the most telling line: the last cause of a Java trace, or else the last line that is no stack frame.
func rootLine(text string) (root string) {
	const causedBy = "Caused by: "
	for line := range strings.Lines(text) {
		isFrame := strings.TrimLeftFunc(line, unicode.IsSpace) != line
		if strings.HasPrefix(line, causedBy) || !isFrame && !strings.HasPrefix(root, causedBy) {
			root = line
		}
	}
	return strings.TrimSpace(root)
}

func groups(survey admin.Survey) string {
	var b strings.Builder
	for _, g := range survey.Groups {
		b.WriteString(printable(fmt.Sprintf("The same %s, %s: %s", g.Kind, g.Name, strings.Join(g.Workloads, ", "))) + "\n")
	}
	return b.String()
}

func gaps(survey admin.Survey) string {
	var b strings.Builder
	for _, n := range survey.Notices(math.MaxInt) {
		b.WriteString("\n! " + printable(strings.TrimSpace(n.Title+" "+n.Text)) + "\n")
		for line := range strings.SplitSeq(n.Detail, "\n") {
			b.WriteString("  " + printable(line) + "\n")
		}
	}
	return b.String()
}
