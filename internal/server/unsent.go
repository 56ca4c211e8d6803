package server

import (
	"net"

	"golang.org/x/sys/unix"
)

const (
	// A low limit wakes the writer of a large answer more often, so only a crowd's connections have it.
	usualUnsentBytes, crowdedUnsentBytes = 512 << 10, 16 << 10
	fewConnections                       = 8
)

// limitUnsent keeps the kernel from taking 4 MiB for a caller who stops reading, and charging the
// container for it. What is in flight is not limited.
func limitUnsent(conn net.Conn, others int) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	limit := usualUnsentBytes
	if others >= fewConnections {
		limit = crowdedUnsentBytes
	}
	raw, _ := tcp.SyscallConn() // fails only for nil
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, limit) // a sandbox may lack it
	})
}
