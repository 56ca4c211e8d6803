package parking

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	patchTimeout               = 10 * time.Second
	minLiftPause, maxLiftPause = 100 * time.Millisecond, 5 * time.Second
	// steeredTries is how often a lift tries with a preference, which a webhook may not allow.
	steeredTries = 3
	// listPageSize is small, since a page must be read within a minute, and each pod of it may need a patch.
	listPageSize = 25
)

// lifts paces those of one namespace, so that a webhook which hangs there holds up no other.
type lifts struct {
	underWay *semaphore.Weighted
	retries  *rate.Limiter
}

func (l *Lot) liftsLocked(name string) *lifts {
	n := cmp.Or(l.namespaceLocked(name), &namespace{})
	if n.lifts == nil {
		n.lifts = &lifts{semaphore.NewWeighted(maxLifts), rate.NewLimiter(choresPerSecond, choresPerSecond)}
	}
	return n.lifts
}

// noteLift has no more pods parked where the server refuses to release them. The log gets none of
// the server's words, which may quote the pod.
func (l *Lot) noteLift(name string, try int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.namespaceLocked(name)
	if n == nil || l.ctx.Err() != nil || err != nil && try < steeredTries {
		return
	}
	if err == nil {
		n.liftRefusedAt = time.Time{}
		return
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		n.liftRefusedAt = time.Now()
	}
	if time.Since(n.liftFailedAt) > sweepEvery {
		l.options.Log.Error("cannot patch parked "+l.resource()+`, and will go on trying; "rmproxy release" frees them with your own rights`,
			"namespace", name, "cause", cmp.Or(string(apierrors.ReasonForError(err)), "no answer"))
	}
	n.liftFailedAt = time.Now()
}

// lift tries until the gate or the pod is gone.
func (l *Lot) lift(p *pod) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lifting, p.liftedAt = l.lifting-1, time.Now()
	}()
	p.Start.AwaitNote() // without its marks, only that leads a restart to the pod
	for try, pause := 0, minLiftPause; ; try, pause = try+1, min(2*pause, maxLiftPause) {
		err := l.tryLift(p, try)
		if l.noteLift(p.namespace, try, err); err == nil || !l.rest(pause) || p.lifts.retries.Wait(l.ctx) != nil {
			return
		}
	}
}

func (l *Lot) tryLift(p *pod, try int) error {
	if err := p.lifts.underWay.Acquire(l.ctx, 1); err != nil {
		return err
	}
	defer p.lifts.underWay.Release(1)
	if l.options.Client.Kind == podwatch.Job {
		return l.tryResume(p)
	}
	change, avoid := liftPatch(p.uid), p.Avoid()
	if steered := len(avoid) > 0 && try < steeredTries; steered || try > 0 {
		found, _, err := l.options.Client.Find(l.ctx, p.namespace, p.name)
		switch {
		case errors.Is(err, podwatch.ErrNoPod), err == nil && (found.UID != p.uid || !podwatch.Gated(found)):
			return nil
		case err == nil && steered:
			change.steer(found, avoid)
		}
	}
	return send(l.ctx, l.options.Client, p.namespace, p.name, change)
}

// unpark is a lift with no steering.
func unpark(ctx context.Context, client podwatch.Client, namespace, name string, uid types.UID) error {
	if client.Kind == podwatch.Pod {
		return send(ctx, client, namespace, name, liftPatch(uid))
	}
	_, err := resume(ctx, client, namespace, name, uid)
	return err
}

// send takes a pod that is gone for one that is patched.
func send(ctx context.Context, client podwatch.Client, namespace, name string, change *patch) error {
	return sendAs(ctx, client, types.StrategicMergePatchType, namespace, name, change)
}

func sendAs(ctx context.Context, client podwatch.Client, how types.PatchType, namespace, name string, change *patch) error {
	err := client.In(namespace, client.REST.Patch(how)).Name(name).Param("fieldManager", fieldManager).
		Body(change.encode()).Timeout(patchTimeout).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// eachParked visits the parked pods of a namespace, or with "" of all.
func eachParked(ctx context.Context, client podwatch.Client, namespace string, visit func(*corev1.Pod)) error {
	return each(ctx, client, podwatch.Scope{Namespace: namespace, Selector: label}, podwatch.Gated, visit)
}

func each(ctx context.Context, client podwatch.Client, scope podwatch.Scope, match func(*corev1.Pod) bool, visit func(*corev1.Pod)) error {
	_, err := client.Each(ctx, scope, listPageSize, func(pod *corev1.Pod) {
		if match(pod) && pod.DeletionTimestamp == nil {
			visit(pod)
		}
	})
	return err
}
