package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admin"
)

// maxCauseWidth keeps a row of the table near one line. A portrait has the whole cause.
const maxCauseWidth = 80

// table lists the workloads, those that are held back first.
func table(statuses []admin.Workload, now time.Time) string {
	if len(statuses) == 0 {
		return "No workloads yet: no job has asked for a worker through this proxy.\n"
	}
	slices.SortStableFunc(statuses, admin.ByUrgency)
	rows := [][]string{{"WORKLOAD", "STATE", "NEXT TRY", "PARKED", "ADMITTED", "REFUSED", "HUNG UP", "FAILED", "BUDGET LEFT", "AT FAULT", "LAST FAILURE"}}
	for _, s := range statuses {
		cause := clip(cmp.Or(s.LastFailure, "-"), maxCauseWidth)
		rows = append(rows, []string{
			s.Name, state(s), nextTry(s, now), strconv.Itoa(s.Parked), strconv.Itoa(s.Admitted), strconv.Itoa(s.Refused),
			strconv.Itoa(s.Abandoned), strconv.Itoa(s.Failed), budget(s), cmp.Or(s.AtFault, "-"), cause,
		})
	}
	return columns(rows)
}

// clip keeps both ends of a long text, since the root of a chain of errors comes last.
func clip(text string, width int) string {
	const mark = " [...] "
	runes, half := []rune(text), (width-len(mark))/2
	if len(runes) <= width {
		return text
	}
	return string(runes[:half]) + mark + string(runes[len(runes)-half:])
}

// portrait tells all about one workload.
func portrait(s admin.Workload, now time.Time) string {
	return columns([][]string{
		{"Workload:", s.Name},
		{"State:", state(s)},
		{"Held since:", heldSince(s, now)},
		{"Next try:", nextTry(s, now)},
		{"At fault:", cmp.Or(s.Fault(), "-")},
		{"Barred nodes:", cmp.Or(strings.Join(s.BarredNodes, ", "), "-")},
		{"Last failure:", cmp.Or(s.LastFailure, "-")},
		{"Budget left:", budget(s)},
		{"Requests:", fmt.Sprintf("%d admitted, %d refused, %d hung up, %d collapsed, %d waiting",
			s.Admitted, s.Refused, s.Abandoned, s.Collapsed, s.Waiting)},
		{"Workers:", fmt.Sprintf("%d parked, %d starting, %d running; in all %d started, %d failed",
			s.Parked, s.Starting, s.Running, s.Started, s.Failed)},
	}) + evidence(s)
}

func notices(all []admin.Notice) string {
	var b strings.Builder
	for _, notice := range all {
		fmt.Fprintf(&b, "! %s\n", printable(strings.ReplaceAll(notice.String(), "\n", "; ")))
	}
	if len(all) > 0 {
		b.WriteString("\n")
	}
	return b.String()
}

// state explains the two names that mislead those who do not think in circuits.
func state(s admin.Workload) string {
	switch s.State {
	case breaker.Open:
		return "open (cooling down)"
	case breaker.Closed:
		return "closed (admitting)"
	default:
		return printable(string(s.State))
	}
}

func heldFor(s admin.Workload, now time.Time) string {
	if s.HeldSince.IsZero() {
		return "-"
	}
	return max(now.Sub(s.HeldSince), 0).Truncate(time.Second).String()
}

func heldSince(s admin.Workload, now time.Time) string {
	if s.HeldSince.IsZero() {
		return "-"
	}
	return fmt.Sprintf("%s (%s)", s.HeldSince.In(now.Location()).Format(time.DateTime+" MST"), heldFor(s, now))
}

func nextTry(s admin.Workload, now time.Time) string {
	switch {
	case s.State == breaker.Open && s.AtCreate:
		return "when a dry run passes"
	case s.State == breaker.Open:
		return "in " + max(s.NextProbe.Sub(now)+time.Second-1, 0).Truncate(time.Second).String()
	case s.State == breaker.Recovering:
		return "probing now"
	case s.State == breaker.Exhausted:
		return "after reset"
	case s.AfterResume == breaker.Exhausted:
		return "after reset and resume"
	case s.State == breaker.Paused:
		return "after resume"
	case s.Waiting+s.Parked > 0:
		return fmt.Sprintf("%d in line", s.Waiting+s.Parked)
	default:
		return "any time"
	}
}

func budget(s admin.Workload) string {
	if s.Budget == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.BudgetLeft, s.Budget)
}

func columns(rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
	return b.String()
}

// indented is JSON that is safe for a terminal: the encoder lets DEL and C1 controls through.
func indented[T admin.Workloads | admin.Survey](list T) (string, error) {
	encoded, err := json.MarshalIndent(list, "", "  ")
	var b strings.Builder
	for line := range strings.SplitSeq(string(encoded), "\n") {
		b.WriteString(printable(line) + "\n")
	}
	return b.String(), err
}

// printable spells out, as JSON would, each character that a terminal might obey.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
