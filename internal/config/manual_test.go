package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func readRepoFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestExampleShowsEveryKeyAtItsDefault(t *testing.T) {
	example := readRepoFile(t, "config.example.toml")
	wantSameBehaviour(t, Default(), mustParse(t, example))

	// Without their "# ", the commented keys and the sample policy must be right too.
	uncommented := mustParse(t, regexp.MustCompile(`(?m)^# ([\w.]+ = |\[\[)`).ReplaceAllString(example, "$1"))
	for _, k := range append(Default().keys(), defaultRules().keys()...) {
		if uncommented.shared[k.name] == nil {
			t.Errorf("the example lacks %s", k.name)
		}
	}
	for line := range strings.Lines(written(t, Default())) {
		if !strings.Contains(example, "\n"+line) {
			t.Errorf("the example lacks the line %q", line)
		}
	}
}

func TestManualGivesWhatEachProfileChanges(t *testing.T) {
	manual := readRepoFile(t, "docs/configuration.md")
	usual := defaultRules().keys()
	for profile := range profiles {
		_, row, _ := strings.Cut(manual, fmt.Sprintf("\n| `%s` |", profile))
		row, _, _ = strings.Cut(row, "\n")
		for i, k := range Default().resolve(profile, nil).keys() {
			_, name, _ := strings.Cut(k.name, ".")
			setting := fmt.Sprintf("`%s = %s`", name, k.show())
			if changed := k.show() != usual[i].show(); changed != strings.Contains(row, setting) {
				t.Errorf("profile %s: changes %s is %t, but the manual's row is %q", profile, setting, changed, row)
			}
		}
	}
}
