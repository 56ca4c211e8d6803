// Package owner recognizes the user whom a proxy belongs to: on its own host by the user
// id of a caller's socket, and from elsewhere by a key.
package owner

import (
	"net"
	"net/netip"
	"os"

	"github.com/prometheus/procfs"
)

// The kernel lists its sockets in pieces, and skips some if others close meanwhile.
const lookups = 3

// Dialled reports whether this process's user, or root, holds the other end of a
// connection within this host. It needs Linux.
func Dialled(peer, own netip.AddrPort) bool {
	proc, err := procfs.NewDefaultFS()
	return err == nil && dialledBy(proc, uint64(os.Geteuid()), peer, own)
}

func dialledBy(proc procfs.FS, uid uint64, peer, own netip.AddrPort) bool {
	for range lookups {
		// A JVM reaches 127.0.0.1 through an IPv6 socket.
		for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // netlink needs a kernel module that not every host has
			sockets, _ := list()
			for _, s := range sockets {
				if is(peer, s.LocalAddr, s.LocalPort) && is(own, s.RemAddr, s.RemPort) {
					// A socket that its process has closed has no inode, and is listed as root's.
					return s.Inode != 0 && (s.UID == uid || s.UID == 0)
				}
			}
		}
	}
	return false
}

func is(address netip.AddrPort, ip net.IP, port uint64) bool {
	return uint64(address.Port()) == port && ip.Equal(address.Addr().AsSlice())
}
