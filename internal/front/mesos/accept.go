package mesos

import (
	"context"
	"errors"
	"net/http"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

const maxAccepts = 10_000

// NewCreate describes an ACCEPT. It is never held: its offers would be of use to nobody meanwhile.
//
// An offer can be used once, so the master answers a repeat by reporting its tasks as lost, though
// they run. The front answers in its place.
func (f *Front) NewCreate(r *http.Request, body []byte) proxy.Create {
	var infos []taskInfo
	for _, o := range codecOf(r.Header).readCall(body).Accept.Operations {
		infos = append(append(infos, o.Launch.Tasks...), o.LaunchGroup.Group.Tasks...)
	}
	s := f.subscriptionOf(r)
	if s == nil || len(infos) == 0 {
		return proxy.Create{}
	}
	workload, err := s.framework.workload()
	if err != nil {
		return proxy.Create{}
	}
	var key string
	ttl := workload.Policy().DedupeTTL
	if ttl > 0 {
		key = front.Fingerprint(credentialsOf(r), body, s.id)
	}
	var tasks []*task
	return proxy.Create{
		Key: key, Shared: workload.CountCollapsed,
		Admit: func(ctx context.Context) (*proxy.Answer, error) {
			if _, repeat := f.accepted.Get(key); repeat && key != "" {
				workload.CountCollapsed(ctx)
				return &proxy.Answer{Status: http.StatusAccepted, Header: http.Header{proxy.DecisionHeader: {string(admission.Collapsed)}}}, nil
			}
			tasks = s.framework.launch(ctx, workload, infos) // now, as their updates may outrun the answer
			return nil, nil
		},
		Settle: func(_ context.Context, answer *proxy.Answer, err error) *proxy.Answer {
			switch {
			case err != nil && !errors.Is(err, proxy.ErrNotSent):
				s.framework.report(tasks, admission.Unseen)
			case err != nil || answer.Status != http.StatusAccepted:
				s.framework.report(tasks, admission.Gone)
			case key != "":
				f.accepted.Add(key, struct{}{}, ttl)
			}
			if s.ctx.Err() != nil { // their updates may have gone to a stream that has ended
				s.framework.report(tasks, admission.Unseen)
			}
			return answer
		},
	}
}
