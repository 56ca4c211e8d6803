// Package owner recognizes the user whom a proxy belongs to: on its own host by the user
// id of a caller's socket, and from elsewhere by a key.
package owner

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	// The kernel lists its sockets in pieces, and skips some if others close meanwhile.
	lookups = 3
	// The columns of that list.
	uidColumn, inodeColumn = 7, 9
)

// Dialled reports whether this process's user, or root, holds the other end of a
// connection within this host. It needs Linux.
func Dialled(peer, own netip.AddrPort) bool { return dialledBy("/proc", os.Geteuid(), peer, own) }

func dialledBy(proc string, uid int, peer, own netip.AddrPort) bool {
	for range lookups {
		// A JVM reaches 127.0.0.1 through an IPv6 socket.
		for _, list := range []string{"tcp", "tcp6"} {
			ends := ": " + spell(peer, list) + " " + spell(own, list) + " "
			if row := findRow(filepath.Join(proc, "net", list), ends); len(row) > inodeColumn {
				// A socket that its process has closed has no inode, and is listed as root's.
				return row[inodeColumn] != "0" && (row[uidColumn] == strconv.Itoa(uid) || row[uidColumn] == "0")
			}
		}
	}
	return false
}

// spell writes an address as a list has it.
func spell(address netip.AddrPort, list string) string {
	ip := address.Addr().Unmap()
	if list == "tcp6" {
		ip = netip.AddrFrom16(ip.As16())
	}
	var text strings.Builder
	for word := range slices.Chunk(ip.AsSlice(), 4) {
		fmt.Fprintf(&text, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", &text, address.Port())
}

// findRow parses only the one that has the text, since a busy node lists many thousands.
func findRow(path, text string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	for rows, wanted := bufio.NewScanner(file), []byte(text); rows.Scan(); {
		if bytes.Contains(rows.Bytes(), wanted) {
			return strings.Fields(rows.Text())
		}
	}
	return nil
}
