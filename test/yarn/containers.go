package yarn

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const auditLog = "audit.log"

// Allocation is a container in the ResourceManager's audit log.
type Allocation struct {
	Time      time.Time
	Container string
}

// Allocations returns every container that the ResourceManager has allocated
// to the application, oldest first. The first is the master's own.
func (c *Cluster) Allocations(tb testing.TB, id string) []Allocation {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, auditLog))
	if err != nil {
		tb.Fatal(err)
	}
	var allocations []Allocation
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") || !strings.Contains(line, "=AM Allocated Container\t") || !strings.Contains(line, id) {
			continue
		}
		stamp, _, _ := strings.Cut(line, "\t")
		when, err := time.Parse(time.RFC3339, stamp)
		if err != nil {
			tb.Fatal(err)
		}
		_, container, _ := strings.Cut(line, "CONTAINERID=")
		allocations = append(allocations, Allocation{when, strings.Fields(container)[0]})
	}
	return allocations
}

// Launches counts the application's containers whose process a NodeManager has started, the masters' included.
func (c *Cluster) Launches(id string) int {
	suffix := strings.TrimPrefix(id, "application")
	return len(regexp.MustCompile(suffix+`_\d+_\d+ transitioned from SCHEDULED to RUNNING`).FindAllString(c.Log(), -1))
}

// ContainerLog returns what one container has written to the named file in its
// log directory, or with the container "*", what all have.
func (c *Cluster) ContainerLog(tb testing.TB, id, container, name string) string {
	tb.Helper()
	paths, err := filepath.Glob(filepath.Join(c.dir, "yarn", "*", "*-logDir-*", id, container, name))
	if err != nil {
		tb.Fatal(err)
	}
	var all strings.Builder
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

// Log returns the log of the ResourceManagers and NodeManagers.
func (c *Cluster) Log() string { return c.process.Log() }
