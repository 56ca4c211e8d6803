package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/launch/objects"
)

const (
	leaseTime  = 8 * time.Second
	renewEvery = 2 * time.Second
	// A standby looks after lookEvery, or after lookAgain while a create waits for a holder.
	lookEvery, lookAgain = time.Second, 100 * time.Millisecond

	addressKey, caKey = "rmproxy/address", "rmproxy/ca"
)

var errLost = errors.New("another pod has taken the lease")

// A peer is one of the gateway's pods, and the way to it.
type peer struct{ pod, address, ca string }

// A lease says which pod is in charge. client-go's election would have the holder step down when it
// cannot renew, and so forget an outage of the API server just then. This one stays until it is replaced.
type lease struct {
	client  *rest.RESTClient
	name    objects.Name
	self    peer
	log     *slog.Logger
	warning rate.Sometimes
	known   atomic.Pointer[peer]
	wanted  chan struct{}
	writing sync.Mutex
}

func newLease(client *rest.RESTClient, name objects.Name, self peer, log *slog.Logger) *lease {
	l := &lease{client: client, name: name, self: self, log: log, warning: rate.Sometimes{Interval: time.Minute}, wanted: make(chan struct{}, 1)}
	l.known.Store(&peer{})
	return l
}

func (l *lease) path() string { return l.name.Path("/apis/coordination.k8s.io/v1", "leases") }

// holder is zero while none is known.
func (l *lease) holder() peer { return *l.known.Load() }

// hurry has a standby look again soon.
func (l *lease) hurry() {
	select {
	case l.wanted <- struct{}{}:
	default:
	}
}

// read returns one with no version and no holder if there is none.
func (l *lease) read(ctx context.Context) (*coordinationv1.Lease, error) {
	stored, err := objects.Get[coordinationv1.Lease](ctx, l.client, l.path())
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name.Name}}, nil
	}
	if err == nil {
		l.known.Store(new(holderOf(stored)))
	}
	return stored, err
}

func holderOf(stored *coordinationv1.Lease) peer {
	if stored.Spec.HolderIdentity == nil {
		return peer{}
	}
	return peer{*stored.Spec.HolderIdentity, stored.Annotations[addressKey], stored.Annotations[caKey]}
}

// write fails if the lease has changed since it was read.
func (l *lease) write(ctx context.Context, stored *coordinationv1.Lease, holder peer) (err error) {
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, addressKey, holder.address)
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, caKey, holder.ca)
	stored.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &holder.pod, LeaseDurationSeconds: new(int32(leaseTime.Seconds())), RenewTime: new(metav1.NowMicro()),
	}
	if stored.ResourceVersion != "" {
		_, err = objects.Update(ctx, l.client, l.path(), stored)
	} else {
		err = l.create(ctx, stored)
	}
	if err == nil {
		l.known.Store(&holder)
	}
	return err
}

// create makes a lease that goes with the Deployment. The chart has none, since Argo CD passes Leases over.
func (l *lease) create(ctx context.Context, first *coordinationv1.Lease) error {
	owner, err := readDeployment(ctx, l.client, l.name)
	if err != nil {
		return err
	}
	first.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: l.name.Name, UID: owner.Metadata.UID}}
	_, err = objects.Create(ctx, l.client, l.path(), first)
	return err
}

// acquire waits for the lease, or for the end of ctx. resumed says that an earlier process of this pod had it.
func (l *lease) acquire(ctx context.Context) (acquired, resumed bool) {
	var version string
	var since time.Time // on this pod's own clock
	for resumed = true; ; {
		stored, err := l.read(ctx)
		if err == nil {
			// Its name may also be there from a write whose answer was lost, after another pod's turn.
			resumed = resumed && holderOf(stored).pod == l.self.pod
			if stored.ResourceVersion != version {
				version, since = stored.ResourceVersion, time.Now()
			}
			if holder := holderOf(stored).pod; holder == "" || holder == l.self.pod || time.Since(since) > leaseTime {
				if err = l.write(ctx, stored, l.self); err == nil {
					return true, resumed
				}
			}
		}
		if err != nil {
			version = "" // the holder may be just as unable to renew
			l.warn(ctx, err)
		}
		select {
		case <-time.After(lookEvery):
		case <-l.wanted:
			time.Sleep(lookAgain)
		case <-ctx.Done():
			return false, false
		}
	}
}

func (l *lease) warn(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		l.warning.Do(func() {
			l.log.Warn("cannot read or write the lease: trying again", "lease", l.name.String(), "cause", err.Error())
		})
	}
}

func (l *lease) renew(ctx context.Context) error { return l.pass(ctx, l.self) }

// pass gives the lease that this pod holds to next.
func (l *lease) pass(ctx context.Context, next peer) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	stored, err := l.read(ctx)
	if err != nil {
		return err
	}
	if stored.ResourceVersion != "" && holderOf(stored).pod != l.self.pod {
		return errLost
	}
	return l.write(ctx, stored, next)
}

// hold renews the lease until release. held ends if it is lost.
func (l *lease) hold() (held context.Context, release func()) {
	held, lose := context.WithCancel(context.Background())
	released := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer lose()
		for {
			select {
			case <-time.After(renewEvery):
			case <-released:
				_ = l.pass(held, peer{}) // otherwise it runs out
				return
			}
			if err := l.renew(held); errors.Is(err, errLost) {
				l.log.Warn("another pod has taken charge", "pod", l.holder().pod)
				return
			} else if err != nil {
				l.warn(held, err)
			}
		}
	})
	return held, func() {
		close(released)
		renewing.Wait()
	}
}
