package process

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// FillDisk makes the child's every write to a file fail, its log included, until free is called.
func (p *Process) FillDisk(tb testing.TB) (free func()) {
	tb.Helper()
	p.limit(tb, unix.RLIMIT_FSIZE, 0)
	return func() { p.limit(tb, unix.RLIMIT_FSIZE, unix.RLIM_INFINITY) }
}

// CapMemory has the kernel refuse the child more than this many bytes beyond what it has mapped.
func (p *Process) CapMemory(tb testing.TB, more uint64) {
	tb.Helper()
	p.limit(tb, unix.RLIMIT_DATA, p.statusBytes(tb, "VmData")+more)
}

// PeakMemory is the most that the child has had resident, in bytes.
func (p *Process) PeakMemory(tb testing.TB) uint64 {
	tb.Helper()
	return p.statusBytes(tb, "VmHWM")
}

// FileMemory is the resident part of the child's program file, which the kernel can take back.
func (p *Process) FileMemory(tb testing.TB) uint64 {
	tb.Helper()
	return p.statusBytes(tb, "RssFile")
}

func (p *Process) limit(tb testing.TB, resource int, soft uint64) {
	tb.Helper()
	if p.Exited() {
		return // Its id may be another's by now.
	}
	var limit unix.Rlimit
	err := unix.Prlimit(p.cmd.Process.Pid, resource, nil, &limit)
	if err == nil {
		limit.Cur = min(soft, limit.Max)
		err = unix.Prlimit(p.cmd.Process.Pid, resource, &limit, nil)
	}
	if err != nil {
		tb.Fatalf("limiting %s: %v", p.name, err)
	}
}

func (p *Process) statusBytes(tb testing.TB, key string) uint64 {
	tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	var kibibytes uint64
	if err == nil {
		_, value, _ := strings.Cut(string(status), key+":")
		_, err = fmt.Sscan(value, &kibibytes)
	}
	if err != nil {
		tb.Fatalf("%s of %s: %v", key, p.name, err)
	}
	return kibibytes << 10
}
