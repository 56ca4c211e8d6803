package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// A ban is a node that the core avoids. Its JSON form is part of the state file.
type ban struct {
	Host  string    `json:"host"`
	Port  int64     `json:"port"`
	Names []string  `json:"names"` // by which the server may know the node
	Until time.Time `json:"until"`
}

// A blacklist puts the core's bans beside the master's own. The server has one list for
// both, so a name leaves it only when neither wants it there.
type blacklist struct {
	seen    map[nodeID]bool // where containers have been granted
	bans    map[nodeID]ban
	masters map[string]bool // the master's list
	changed map[string]bool // names on which the server may be behind; true once a heartbeat carries the news
}

func newBlacklist() blacklist {
	return blacklist{seen: map[nodeID]bool{}, bans: map[nodeID]ban{}, masters: map[string]bool{}, changed: map[string]bool{}}
}

// follow takes up what the core avoids now.
func (b *blacklist) follow(avoid map[string]time.Time) {
	for node, ban := range b.bans {
		if avoid[node.String()].IsZero() {
			b.touch(ban.Names...)
			delete(b.bans, node)
		}
	}
	for name, until := range avoid {
		node := parseNodeID(name)
		if _, listed := b.bans[node]; listed {
			continue
		}
		// The server goes by host, or by host and port where a host runs several NodeManagers.
		names, shared := []string{name}, false
		for other := range b.seen {
			shared = shared || other.host == node.host && avoid[other.String()].IsZero()
		}
		if !shared {
			names = append(names, node.host)
		}
		b.bans[node] = ban{node.host, node.port, names, until}
		b.touch(names...)
	}
}

func (b *blacklist) touch(names ...string) {
	for _, name := range names {
		b.changed[name] = false
	}
}

// absorb takes the master's changes to its own list.
func (b *blacklist) absorb(request wire.Message) {
	for f := range request.Repeated(blacklistAdditions) {
		b.masters[string(f.Bytes)] = true
		b.touch(string(f.Bytes))
	}
	for f := range request.Repeated(blacklistRemovals) {
		delete(b.masters, string(f.Bytes))
		b.touch(string(f.Bytes))
	}
}

// changes is what the next heartbeat must tell the server, or nil.
func (b *blacklist) changes() wire.Message {
	ours := map[string]bool{}
	for _, ban := range b.bans {
		for _, name := range ban.Names {
			ours[name] = true
		}
	}
	var request wire.Message
	for _, name := range slices.Sorted(maps.Keys(b.changed)) {
		b.changed[name] = true
		if b.masters[name] || ours[name] {
			request = request.Append(blacklistAdditions, []byte(name))
		} else {
			request = request.Append(blacklistRemovals, []byte(name))
		}
	}
	return request
}

// answered says that the server has taken the last heartbeat.
func (b *blacklist) answered() {
	maps.DeleteFunc(b.changed, func(_ string, sent bool) bool { return sent })
}

// listed returns every name that the server may have.
func (b *blacklist) listed() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(b.changed)), maps.Keys(b.masters))
	for _, ban := range b.bans {
		names = append(names, ban.Names...)
	}
	return names
}

// startOver says that the server may have lost its list.
func (b *blacklist) startOver() { b.touch(b.listed()...) }
