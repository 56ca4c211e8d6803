package overview

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// patience tells a proxy that is gone from a cluster or a link that is slow. It begins to run
// out only once some proxy has answered, and is renewed by each that does.
type patience struct {
	timeout time.Duration

	mu      sync.Mutex
	heard   bool
	waiting map[*time.Timer]bool
}

// with runs a call, whose context ends when the patience does.
func (p *patience) with(ctx context.Context, call func(context.Context) (answered bool)) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	p.mu.Lock()
	timer := time.AfterFunc(p.timeout, func() { giveUp(fmt.Errorf("no answer %v after the others", p.timeout)) })
	if p.waiting[timer] = true; !p.heard {
		timer.Stop()
	}
	p.mu.Unlock()

	answered := call(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	timer.Stop()
	if delete(p.waiting, timer); answered {
		p.heard = true
		for other := range p.waiting {
			other.Reset(p.timeout)
		}
	}
}
