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

// A Cause explains a failure or a delay. It reaches logs and clients, so it must hold no secret.
type Cause struct {
	// Reason is what many failures have in common, such as "OOMKilled". It labels metrics.
	Reason string
	// Text is the whole explanation, as users see it.
	Text string
	// Suspects are all that may be at fault, for all that the front knows.
	Suspects Scope
	// AtCreate says that the request for the worker failed, so that a dry run would show it too.
	AtCreate bool
	// Unsent says that the request never reached the server, so that another try would cost it nothing.
	Unsent bool
	// Withdrawing says that the node has declared itself unfit, so that its scheduler will soon leave it alone.
	Withdrawing bool
}

// WastesNoStart says that the server, or the way to it, may be why no worker was made.
func (c Cause) WastesNoStart() bool { return c.AtCreate && c.Suspects&Server != 0 }
