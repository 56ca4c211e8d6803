package manager

import (
	"regexp"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

var (
	// registryDown tells a registry that does not serve from one that lacks the image. It reads only what
	// follows the colon: an image or a node may have any word in its name.
	registryDown = regexp.MustCompile(`cannot pull [^;]*: (the registry is unavailable|the registry's rate limit|pull QPS exceeded|` +
		`timeout|connection re|the connection was closed|no such host|no route to the host)`)
	// podWaits are the causes with which a pod stays pending, for as long as nobody mends them.
	podWaits = regexp.MustCompile(`Image(Pull|NeverPull|Name)|CreateContainerConfigError|StartTimeout|FailedMount|FailedCreatePodSandBox`)
)

// WorthWaiting is how far into an outage with this cause the manager's pods are held; 0 is to its end.
// A task that would have failed at once with no proxy must not wait for ever for a fault that is never mended.
func (t Traits) WorthWaiting(cause string) time.Duration {
	switch hasSlots := len(t.Pools) > 0; {
	case hasSlots && !registryDown.MatchString(cause): // only a registry comes back by itself
		return 2 * time.Minute
	case hasSlots, t.Profile == admission.TaskRunner && !podWaits.MatchString(cause):
		return 8 * time.Minute
	default:
		return 0
	}
}
