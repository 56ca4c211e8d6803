//go:build !linux

package exec

// adoptOrphans is possible only on Linux.
func adoptOrphans() {}
