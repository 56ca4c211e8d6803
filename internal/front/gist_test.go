package front

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALongDetailKeepsItsRootAndMarksItsCut(t *testing.T) {
	frames := strings.Repeat("\tat org.example.Class.method(Class.java:1)\n", 100)
	if got := Cause("Error", "", "boom\n"+frames+"Caused by: no disk\n"+frames).Detail; got != "boom\nCaused by: no disk" {
		t.Errorf("got %q", got)
	}
	got := Cause("Error", "", "first "+strings.Repeat("é", 1<<16)+" last").Detail
	if len(got) > maxDetailBytes || !utf8.ValidString(got) || !strings.HasPrefix(got, "first é") || !strings.Contains(got, cutMark) || !strings.HasSuffix(got, "é last") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
