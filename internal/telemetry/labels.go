package telemetry

import (
	"time"
	"unicode/utf8"
)

const (
	// other stands for every value past a limit. No workload has this name, as it lacks a slash.
	other         = "other"
	maxLabelBytes = 200
)

// A labelSet holds the values that one label may have, each with the time of its last use.
type labelSet map[string]time.Time

// admit returns value if it is in the set or there is room for it, and other if not.
func (s labelSet) admit(value string, limit int) string {
	if _, known := s[value]; !known {
		if len(s) >= limit || !fitsLabel(value) {
			return other
		}
		s[value] = time.Now()
	}
	return value
}

// stalest returns the value that has gone longest without use, and since when.
func (s labelSet) stalest() (value string, used time.Time) {
	for v, at := range s {
		if used.IsZero() || at.Before(used) {
			value, used = v, at
		}
	}
	return value, used
}

// Values come from other programs, and the client library panics at one that is not UTF-8.
func fitsLabel(value string) bool {
	return value != other && len(value) <= maxLabelBytes && utf8.ValidString(value)
}
