package podwatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	replaySpan = time.Second
	// backlogPause is a silence after which a replay is taken to have no backlog.
	backlogPause = 100 * time.Millisecond
)

var errLongTurn = front.OwnError(errors.New("it waits for other watches to catch up"))

// A replay is a short watch for news that was missed. One with a backlog has buffers of several
// times a pod's size, so those take turns, and end as soon as it is read.
type replay struct {
	endTurn, end func()
	timer        *time.Timer
}

func (r *replay) after(d time.Duration, f func()) {
	r.timer.Stop()
	r.timer = time.AfterFunc(d, f)
}

func (r *replay) opened() { r.after(backlogPause, r.endTurn) }
func (r *replay) heard()  { r.after(backlogPause, r.end) }

// replay reports whether it has brought news. With an error it has brought none, and another try may.
func (l *Loop) replay(ctx context.Context) (news bool, broken error) {
	from := l.resumeFrom()
	err := l.replayInTurn(ctx)
	if later := load(&l.rewoundFrom); apierrors.IsResourceExpired(err) && older(from, later) {
		l.version.Store(&later)
		from, err = later, l.replayInTurn(ctx)
	}
	if news = l.resumeFrom() != from; news || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.IsForbidden(err) {
		return news, nil
	}
	return false, err
}

func (l *Loop) replayInTurn(ctx context.Context) error {
	if err := l.awaitTurn(ctx, l.Backlogs); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &replay{endTurn: sync.OnceFunc(func() { l.Backlogs.Release(1) }), end: cancel}
	r.timer = time.AfterFunc(replaySpan, r.endTurn)
	defer func() {
		r.timer.Stop()
		r.endTurn()
		cancel()
	}()
	return l.watch(ctx, replaySpan, r)
}

// awaitTurn takes a long wait for blindness, or deadlines would run with no news.
func (l *Loop) awaitTurn(ctx context.Context, turns *semaphore.Weighted) error {
	patience, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if turns.Acquire(patience, 1) == nil {
		return nil
	}
	if ctx.Err() == nil {
		l.Blinded(errLongTurn)
	}
	return turns.Acquire(ctx, 1)
}
