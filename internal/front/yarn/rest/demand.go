package rest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
)

const maxNameRunes = 128

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// A demand is what the body of a create asks for.
type demand struct {
	name    string // of the application or the service
	id      string // of the application, for a submit
	variant string
	// counts are the containers that a flex asks of each component. Others have none.
	counts map[string]int64
}

// demandOf returns false for a request that starts nothing.
func demandOf(route route, header http.Header, body []byte) (demand, bool) {
	if route.kind == submitApplication {
		return submissionDemand(header.Get("Content-Type"), body), true
	}
	return serviceDemand(route, body)
}

func (d demand) workload() string {
	return "yarn/" + cmp.Or(unfitForName.ReplaceAllString(fmt.Sprintf("%.*s", maxNameRunes, d.name), "_"), "-")
}

// exceeds reports whether a flex would grow any component beyond the given counts.
func (d demand) exceeds(current map[string]int64) bool {
	for component, count := range d.counts {
		if count > current[component] {
			return true
		}
	}
	return false
}

// repeatable is false for a flex with a negative count, which subtracts each time.
func (d demand) repeatable() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(d.counts)), func(count int64) bool { return count < 0 })
}
