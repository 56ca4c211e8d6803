package podwatch

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// deniedFor is how long a right that was denied is not tried again, and saidFor how long the log does not repeat it.
	deniedFor, saidFor = time.Minute, 24 * time.Hour
	maxDenials         = 10_000
)

// An inspector looks up what a pod's status does not say: its log and its Events. Both take rights that are optional.
type inspector struct {
	ctx      context.Context
	client   Client
	log      *slog.Logger
	running  *sync.WaitGroup
	denials  *cache.LRUExpireCache // the time of each
	logPace  *rate.Limiter
	logReads *semaphore.Weighted
}

// A right is one that the proxy can do without.
type right struct{ verb, resource, wouldShow string }

type denial struct {
	right
	namespace string
}

func (ws *Watchers) newInspector() *inspector {
	return &inspector{
		ctx: ws.ctx, client: ws.client, log: ws.log, running: &ws.running, denials: cache.NewLRUExpireCache(maxDenials),
		logPace: rate.NewLimiter(logsPerSecond, logBurst), logReads: semaphore.NewWeighted(maxLogReads),
	}
}

// hint is "" unless the right has just been denied.
func (in *inspector) hint(r right, namespace string) string {
	if at, ok := in.denials.Get(denial{r, namespace}); !ok || time.Since(at.(time.Time)) >= deniedFor {
		return ""
	}
	return fmt.Sprintf("With the right to %s %s in the namespace %s, rmproxy would show %s.", r.verb, r.resource, namespace, r.wouldShow)
}

// noteDenial takes the error of a call that needed the right. A kubelet that turns the API server away is no denial.
func (in *inspector) noteDenial(r right, namespace string, err error) {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "cannot "+r.verb+" resource") {
		return
	}
	_, said := in.denials.Get(denial{r, namespace})
	if in.denials.Add(denial{r, namespace}, time.Now(), saidFor); !said {
		in.log.Info("a right would tell more", "hint", in.hint(r, namespace))
	}
}
