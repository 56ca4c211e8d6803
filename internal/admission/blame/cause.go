// Package blame finds what is at fault when starts fail.
package blame

// A Scope is a set of the things that a failure can count against.
type Scope uint8

// The things that can be at fault.
const (
	Template Scope = 1 << iota
	Node
	Namespace
	Server
)

// String names the smallest thing in the set, as users see it.
func (s Scope) String() string {
	return map[Scope]string{Template: "template", Node: "node", Namespace: "namespace", Server: "server"}[s&-s]
}

// A Cause explains a failure or a delay. Its Reason and Text go everywhere, so they are made only
// of the proxy's own words, numbers and the names of things, and never quote another program.
type Cause struct {
	// Reason is what many failures have in common, such as "OOMKilled". It labels metrics.
	Reason string
	// Text says what to mend.
	Text string
	// Detail is what the other program said, which may hold any secret. It leaves only as Evidence.
	Detail string
	// Hint names a right with which the proxy could say more.
	Hint string
	// Suspects are all that may be at fault, for all that the front knows.
	Suspects Scope
	// AtCreate says that the request for the worker failed, so that a dry run would show it too.
	AtCreate bool
	// Unsent says that the request never reached the server, so that another try would cost it nothing.
	Unsent bool
	// BeforeLaunch says that the worker never ran, and that its front sees when one does. A probe
	// that runs has then got further, however long the failure took.
	BeforeLaunch bool
	// Withdrawing says that the node has declared itself unfit, so that its scheduler will soon leave it alone.
	Withdrawing bool
	// Image and Quota name what other workloads may be failing for too, where the front can tell.
	Image, Quota string
}

// WastesNoStart says that the server, or the way to it, may be why no worker was made.
func (c Cause) WastesNoStart() bool { return c.AtCreate && c.Suspects&Server != 0 }
