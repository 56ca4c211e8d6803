// Package diagnostics turns what a ResourceManager or a NodeManager says into a cause, whose text quotes neither.
// Their words name files by URL, and end with a container's own output.
package diagnostics

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	size = `([\d.]+ [KMGT]?B)`
	// beginning is all that comes before a NodeManager's own first words.
	beginning = `^(?:Application [\w ():;=-]+\nFailing this attempt\.Diagnostics:)?\s*(?:\[[\d :.-]+\]\s*)*`
	// file is a URL that has neither a user nor a query.
	file = `[a-z0-9]+:/(?:/[\w.-]+(?::\d+)?/)?(?:[\w.-]*/)*([\w.-]+)`
)

var phrases = slices.Concat(front.Phrasebook{
	// Of a submission.
	front.Say(`Requested more (memory|cores) than configured max`, "it asks for more $1 than the cluster's maximum"),
	front.Say(`Invalid (resource|label resource) request`, "its size or node label is more than its queue allows"),
	front.Say(`unknown queue|non-leaf queue|not a leaf queue|[Ff]ailed to place application`, "its queue is unknown, or is not a leaf"),
	front.Say(`is STOPPED. Cannot accept`, "its queue is stopped"),
	front.Say(`cannot accept submission of application|system limit`, "its queue has too many applications"),
	front.Say(`Failed to renew token`, "a delegation token cannot be renewed"),
	// Of a container.
	front.Say(beginning+`File `+file+` does not exist`, "the file $1 does not exist"),
	front.Say(beginning+`File does not exist: `+file+`(?:\n|$)`, "the file $1 does not exist"),
	front.Say(beginning+`Resource `+file+` changed on src filesystem`, "the file $1 has changed since it was submitted"),
	front.Say(`beyond (?:the 'PHYSICAL'|physical) memory limits?\. Current usage: `+size+` of `+size, "it used $1 of physical memory, and may use $2"),
	front.Say(`beyond (the 'PHYSICAL'|physical) memory`, "it used too much physical memory"),
	front.Say(`beyond (the 'VIRTUAL'|virtual) memory`, "it used too much virtual memory"),
	front.Say(`is logging beyond|logs? (directory|size).*exceed`, "its logs are too large"),
	front.Say(`expired since it was unused`, "its master never launched it"),
	front.Say(`ApplicationMaster for attempt \S+ timed out`, "its master timed out"),
	front.Say(`changed on src filesystem`, "a file that it needs has changed since it was submitted"),
	front.Say(`FileNotFoundException|File .*does not exist|No such file or directory`, "a file that it needs does not exist"),
	front.Say(`Could not obtain block|BlockMissingException`, "HDFS cannot serve one of its files (Could not obtain block)"),
	front.Say(`ConnectException.*Connection refused`, "a server that it needs, such as HDFS's NameNode, is down (Connection refused)"),
	front.Say(`Server returned HTTP response code: (\d{3}) `, "one of its files cannot be fetched (HTTP response code: $1)"),
	front.Say(`No FileSystem for scheme`, "the node has no file system for the scheme of one of its files"),
	front.Say(`No space left on device|No space available in any of the local directories|Could not find any valid local directory`, "the node's disks are full or bad"),
	front.Say(`InvalidToken|[Tt]oken .*(is expired|has expired|can't be found in cache)`, "a token has expired"),
	front.Say(`Permission denied|AccessControlException|AccessDenied`, "access is denied"),
	front.Say(`User \S+ not found|not whitelisted|is banned`, "the node does not allow its user"),
	front.Say(`Failed to download|Download and unpack failed`, "a file that it needs cannot be fetched"),
}, front.Network)

// outputs are all that is looked for in what a container wrote, which is full of harmless warnings.
var outputs = front.Phrasebook{
	front.Say(`Unrecognized (VM )?option|Could not create the Java Virtual Machine|Error occurred during initialization of VM`, "the JVM rejects its options"),
	front.Say(`Could not find or load main class`, "its main class is not found"),
	front.Say(`UnsupportedClassVersionError`, "it needs a newer Java"),
	front.Say(`\b(OutOfMemoryError|ClassNotFoundException|NoClassDefFoundError|NoSuchMethodError)\b`, "its output names $1"),
	front.Say(`command not found|/bin/java: No such file`, "its command is not found"),
}

var masterExit = front.Phrasebook{front.Say(`exited with +exitCode: (-?\d{1,4})\b`, "its master exited with code $1")}

// Explain joins a reason of the proxy's own and the gist of the diagnostics.
func Explain(reason, diagnostics string) blame.Cause {
	yarnSays, _, _ := strings.Cut(diagnostics, "Last 4096 bytes of ")
	gist := cmp.Or(phrases.Gist(yarnSays), outputs.Gist(diagnostics))
	return front.Cause(reason, front.Join(masterExit.Gist(yarnSays), gist), diagnostics)
}
