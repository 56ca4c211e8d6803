package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Survey is what the proxies of a cluster have answered. Its JSON form is that of `rmproxy status -A --json`.
type Survey struct {
	// Scope is where they were looked for, in words.
	Scope string `json:"-"`
	// Proxies counts those that answered, with a workload or without.
	Proxies   int     `json:"proxies"`
	Workloads []Found `json:"workloads"`
	Groups    []Group `json:"groups,omitempty"`
	// Unguarded pods ask for the sidecar and have none. Unread ones have a proxy that gave no answer.
	Unguarded []Gap `json:"unguarded,omitempty"`
	Unread    []Gap `json:"unread,omitempty"`
	// Warnings are the proxies' own.
	Warnings []Warning `json:"warnings,omitempty"`
}

// Found is a workload with its proxy. Two proxies may have one of the same name.
type Found struct {
	Workload
	// Pod is the proxy's, as NAMESPACE/NAME.
	Pod string `json:"pod,omitempty"`
	// Observing says that the proxy holds nothing back, whatever the state.
	Observing bool `json:"observing,omitempty"`
}

// A Group is two or more workloads with the same suspect.
type Group struct {
	Suspect
	Workloads []string `json:"workloads"`
}

// A Gap is a pod whose workloads are unknown, and why.
type Gap struct {
	Pod    string `json:"pod"`
	Reason string `json:"reason"`
}

// A Warning is a notice of one pod's proxy.
type Warning struct {
	Pod string `json:"pod"`
	Notice
}

// Add takes in the answer of a pod's proxy.
func (s *Survey) Add(pod string, answer Workloads) {
	s.Proxies++
	observing := false
	for _, n := range answer.Notices {
		observing = observing || n.Kind == "observe-mode"
		if n.Warning || n.Kind == "read-only" {
			s.Warnings = append(s.Warnings, Warning{pod, n})
		}
	}
	for _, w := range answer.Workloads {
		s.Workloads = append(s.Workloads, Found{Workload: w, Pod: pod, Observing: observing})
	}
}

// Arrange puts the most urgent workloads first and groups them, once all have been added.
func (s *Survey) Arrange() {
	slices.SortStableFunc(s.Workloads, func(a, b Found) int { return ByUrgency(a.Workload, b.Workload) })
	members := map[Suspect][]string{}
	for _, w := range s.Workloads {
		for _, suspect := range w.Suspects {
			members[suspect] = append(members[suspect], w.Name)
		}
	}
	s.Groups = nil
	for suspect, names := range members {
		if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 1 {
			s.Groups = append(s.Groups, Group{suspect, names})
		}
	}
	slices.SortFunc(s.Groups, func(a, b Group) int {
		return cmp.Or(len(b.Workloads)-len(a.Workloads), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// Notices words the gaps and the warnings. Each one's Detail has a line for each of its pods, up to a limit.
func (s *Survey) Notices(limit int) (all []Notice) {
	add := func(kind, title, text string, gaps []Gap) {
		var lines []string
		for _, gap := range gaps[:min(len(gaps), limit)] {
			lines = append(lines, gap.Pod+": "+strings.ReplaceAll(gap.Reason, "\n", "; "))
		}
		if len(gaps) > limit {
			lines = append(lines, fmt.Sprintf("and %d more, which rmproxy status lists", len(gaps)-limit))
		}
		if len(gaps) > 0 {
			all = append(all, Notice{Kind: kind, Warning: true, Title: title, Text: text, Detail: strings.Join(lines, "\n")})
		}
	}
	add("unguarded", "Unguarded: "+Count(len(s.Unguarded), "labeled pod")+" with no sidecar.",
		"Such a job has no cool-down and no budget until its pod is made anew.", s.Unguarded)
	add("unread", "Not read: "+Count(len(s.Unread), "pod")+" with a proxy.", "Workloads that are held there are not listed.", s.Unread)

	var kinds []Notice
	pods := map[string][]Gap{}
	for _, w := range s.Warnings {
		if pods[w.Kind] == nil {
			kinds = append(kinds, w.Notice)
		}
		pods[w.Kind] = append(pods[w.Kind], Gap{w.Pod, strings.TrimSpace(w.Text + " " + w.Detail)})
	}
	for _, n := range kinds {
		add(n.Kind, n.Title, "", pods[n.Kind])
	}
	return all
}

// Count words a number of things.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
