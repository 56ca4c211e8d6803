package front

import (
	"slices"
	"testing"
)

func TestRepeatedCallsOnlyForNewText(t *testing.T) {
	var calls []string
	length := Repeated(func(text string) int {
		calls = append(calls, text)
		return len(text)
	})
	for _, text := range []string{"", "", "a", "a", "bb", "a"} {
		if got := length(text); got != len(text) {
			t.Errorf("%q: got %d", text, got)
		}
	}
	if want := []string{"", "a", "bb", "a"}; !slices.Equal(calls, want) {
		t.Errorf("the calls are %q, want %q", calls, want)
	}
}
