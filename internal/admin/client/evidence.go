package client

import (
	"strings"

	"github.com/rmproxy/rmproxy/internal/admin"
)

// evidence quotes other programs. Their lines are indented, so that none can pass for the proxy's own.
func evidence(s admin.Workload) string {
	var b strings.Builder
	quote := func(heading, text string) {
		if text != "" {
			b.WriteString("\n" + printable(heading) + ":\n")
		}
		for line := range strings.Lines(text) {
			b.WriteString("  " + printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")) + "\n")
		}
	}
	quote("Detail", s.Detail)
	quote("Last lines of "+s.LogOf, s.LogTail)
	quote("Hint", s.Hint)
	return b.String()
}
