// Package overview is the one view of a cluster's proxies. It finds them among the pods, and reaches
// each as kubectl port-forward would, so that the user's own rights decide and a proxy needs no setting.
package overview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	// DefaultTimeout keeps a node that is down from delaying the news of all the others.
	DefaultTimeout = 3 * time.Second
	maxInFlight    = 32

	// While a page is open, proxies are read this often. The API server is troubled less: with a
	// list, and with a new tunnel to a proxy that gave no answer.
	readEvery  = 2 * time.Second
	retryEvery = 10 * time.Second
	// staleAfter is the age at which a survey no longer passes for the present.
	staleAfter = 15 * time.Second
)

// Options say where to look.
type Options struct {
	User *rest.Config
	// Context is the kubeconfig's name for the cluster.
	Context string
	// Namespace is that of the proxies' pods, or "" for all.
	Namespace string
	// Timeout is how long a proxy is waited for after the latest answer of another.
	Timeout time.Duration
}

// A Cluster keeps the latest answer of each proxy. It is safe for concurrent use.
type Cluster struct {
	options   Options
	pods      podwatch.Client
	open      opener
	refreshes singleflight.Group

	mu               sync.Mutex
	proxies          map[string]*proxy // by NAMESPACE/NAME of the pod
	unguarded        []admin.Gap
	listedAt, readAt time.Time
	listFailure      error
}

// New opens no connection.
func New(options Options) (*Cluster, error) {
	pods, err := kube.NewClient(options.User)
	return &Cluster{options: options, pods: pods, open: forwarder{options.User, pods.REST}.open}, err
}

// Close ends the tunnels.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.proxies {
		p.http.CloseIdleConnections()
	}
}

// Survey lists the pods and reads every proxy.
func (c *Cluster) Survey(ctx context.Context) (admin.Survey, error) {
	c.refresh(ctx)
	return c.known()
}

// Latest answers from what is known, and has that refreshed meanwhile. So nothing is asked while no page is open.
func (c *Cluster) Latest(ctx context.Context) (admin.Survey, error) {
	c.mu.Lock()
	age := time.Since(c.readAt)
	c.mu.Unlock()
	if age < readEvery {
		return c.known()
	}
	refreshed := c.refreshes.DoChan("", func() (any, error) {
		c.refresh(context.WithoutCancel(ctx))
		return nil, nil
	})
	if age > staleAfter {
		select {
		case <-refreshed:
		case <-ctx.Done():
			return admin.Survey{}, ctx.Err()
		}
	}
	return c.known()
}

func (c *Cluster) refresh(ctx context.Context) {
	c.mu.Lock()
	due := time.Since(c.listedAt) >= retryEvery
	c.mu.Unlock()
	if due {
		c.list(ctx)
	}

	c.mu.Lock()
	proxies := slices.Collect(maps.Values(c.proxies))
	c.mu.Unlock()
	var reads errgroup.Group
	patience := &patience{timeout: c.options.Timeout, waiting: map[*time.Timer]bool{}}
	reads.SetLimit(maxInFlight)
	for _, p := range proxies {
		if last := p.latest(); last.err == nil || time.Since(last.askedAt) >= retryEvery {
			reads.Go(func() error {
				patience.with(ctx, p.read)
				return nil
			})
		}
	}
	_ = reads.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.readAt = time.Now()
}

// list keeps the proxies that are still there, with their tunnels.
func (c *Cluster) list(ctx context.Context) {
	found, unguarded, err := find(ctx, c.pods, c.options.Namespace)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listedAt, c.listFailure = time.Now(), err; err != nil {
		return
	}
	gone := c.proxies
	c.proxies, c.unguarded = map[string]*proxy{}, unguarded
	for _, at := range found {
		if p := gone[at.pod()]; p != nil && p.place == at {
			c.proxies[at.pod()] = p
			delete(gone, at.pod())
		} else {
			c.proxies[at.pod()] = newProxy(at, c.open)
		}
	}
	for _, p := range gone {
		p.http.CloseIdleConnections()
	}
}

func (c *Cluster) known() (admin.Survey, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	survey := admin.Survey{Scope: c.scope(), Workloads: []admin.Found{}, Unguarded: c.unguarded}
	for _, pod := range slices.Sorted(maps.Keys(c.proxies)) {
		switch last := c.proxies[pod].latest(); {
		case last.err != nil:
			survey.Unread = append(survey.Unread, admin.Gap{Pod: pod, Reason: last.err.Error()})
		case !last.askedAt.IsZero():
			survey.Add(pod, last.answer)
		}
	}
	survey.Arrange()
	return survey, c.listFailure
}

func (c *Cluster) scope() string {
	if c.options.Namespace == "" {
		return "all namespaces of " + c.options.Context
	}
	return fmt.Sprintf("namespace %s of %s", c.options.Namespace, c.options.Context)
}

// proxyIn knows only pods that were listed, so that a page cannot have a tunnel dug to any other.
func (c *Cluster) proxyIn(pod string) (*proxy, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.proxies[pod]; p != nil {
		return p, nil
	}
	return nil, notDoneError{fmt.Errorf("no pod %q has a proxy", pod)}
}

// Past asks a proxy for one workload's history.
func (c *Cluster) Past(ctx context.Context, pod, workload string) (admin.Past, error) {
	p, err := c.proxyIn(pod)
	if err != nil {
		return admin.Past{}, err
	}
	return p.past(ctx, workload)
}

// Order resets, pauses or resumes a workload at one proxy.
func (c *Cluster) Order(ctx context.Context, pod, workload, action string) (admin.Workload, error) {
	p, err := c.proxyIn(pod)
	if err != nil {
		return admin.Workload{}, err
	}
	return p.order(ctx, workload, action)
}
