package telemetry

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	matcher  = regexp.MustCompile(`(\w+)(?:=~|!=|=)\\?"`)
	grouping = regexp.MustCompile(`(?:by|without) \(([^)]*)\)`)
	selector = regexp.MustCompile(`(rmproxy_\w+)(?:\{([^}]*)\})?`)
	template = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	word     = regexp.MustCompile(`\w+`)
)

func readRepoFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// served returns the labels of each series that Prometheus would store, by its name.
func served(t *testing.T) map[string][]string {
	t.Helper()
	labels := map[string][]string{}
	inOutage(t, func(r *rig) {
		for line := range strings.Lines(r.scrape()) {
			if name := word.FindString(line); line[0] != '#' {
				labels[name] = append(submatches(matcher, line), "instance")
			}
		}
	})
	return labels
}

func submatches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestAlertsAndDashboardNameOnlyWhatIsServed(t *testing.T) {
	labels := served(t)
	for file, separator := range map[string]string{"deploy/prometheus/alerts.yaml": "- alert:", "deploy/grafana/rmproxy.json": `"expr":`} {
		// A part runs from one query to the next, and so holds its legend or annotations.
		for _, part := range strings.Split(readRepoFile(t, file), separator)[1:] {
			selectors := selector.FindAllStringSubmatch(part, -1)
			if len(selectors) == 0 && !strings.Contains(part, "apiserver_") { // TestOneViewAlert tries that on a real one
				t.Errorf("%s: no metric in %s", file, part)
			}
			grouped := word.FindAllString(strings.Join(submatches(grouping, part), ","), -1)
			for _, s := range selectors {
				name, used := s[1], slices.Concat(submatches(matcher, s[2]), grouped, submatches(template, part))
				if labels[name] == nil {
					t.Errorf("%s: there is no metric %s", file, name)
				}
				for _, label := range used {
					if !slices.Contains(labels[name], label) {
						t.Errorf("%s: %s has no label %s", file, name, label)
					}
				}
			}
		}
	}
}

func TestNoAlertIsDefinedTwice(t *testing.T) {
	names := submatches(regexp.MustCompile(`- alert: (\w+)`), readRepoFile(t, "deploy/prometheus/alerts.yaml"))
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			t.Errorf("%s is there twice", name)
		}
	}
}

func TestEveryAlertExplainsItself(t *testing.T) {
	for _, alert := range strings.Split(readRepoFile(t, "deploy/prometheus/alerts.yaml"), "- alert: ")[1:] {
		if !strings.Contains(alert, " summary: ") || !strings.Contains(alert, " description: ") {
			t.Errorf("%s lacks a summary or a description", word.FindString(alert))
		}
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	var names []string
	inOutage(t, func(r *rig) {
		names = submatches(regexp.MustCompile(`# TYPE (\w+)`), r.scrape())
	})
	manual := readRepoFile(t, "docs/observability.md")
	for _, name := range names {
		if !strings.HasPrefix(name, "rmproxy_process_") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
