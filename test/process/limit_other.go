//go:build !linux

package process

import "testing"

const needsLinux = "needs Linux, to limit and measure another process"

// FillDisk skips the test.
func (p *Process) FillDisk(tb testing.TB) (free func()) {
	tb.Helper()
	tb.Skip(needsLinux)
	return nil
}

// CapMemory skips the test.
func (p *Process) CapMemory(tb testing.TB, _ uint64) {
	tb.Helper()
	tb.Skip(needsLinux)
}

// PeakMemory skips the test.
func (p *Process) PeakMemory(tb testing.TB) uint64 {
	tb.Helper()
	tb.Skip(needsLinux)
	return 0
}

// FileMemory skips the test.
func (p *Process) FileMemory(tb testing.TB) uint64 {
	tb.Helper()
	return p.PeakMemory(tb)
}
