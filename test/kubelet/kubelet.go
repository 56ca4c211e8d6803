// Package kubelet stands in for the kubelets of one namespace's nodes, with faults
// that a test can switch. The real scheduler chooses each pod's node.
package kubelet

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/process"
)

// Launcher turns a container, and its environment with field references
// resolved, into a local command that works in dir.
type Launcher func(container corev1.Container, env map[string]string, dir string) process.Spec

// Work stands in for a container that runs, and returns its exit code. sleep returns false once the pod is deleted.
type Work func(pod *corev1.Pod, sleep func(time.Duration) bool) int

// Kubelet plays out the life of each pod of a namespace that has a node.
type Kubelet struct {
	Nodes []string

	tb        testing.TB
	pods      coreclient.PodInterface
	events    coreclient.EventInterface
	store     cache.Store // of the pods that have a node
	startTime time.Duration
	launch    Launcher
	work      Work
	dir       string
	lives     sync.WaitGroup
	tally     tally

	mu         sync.Mutex
	faultOf    func(*corev1.Pod) Fault
	nodeFaults map[string]Fault
	stops      map[types.UID]context.CancelFunc
	processes  []*process.Process
}

// Pool describes a namespace's nodes. The zero Pool is one node that starts a pod in 200 ms.
type Pool struct {
	Nodes int
	// StartTime is from binding until a container runs or crashes, or from a pull's good retry.
	StartTime time.Duration
	Work      Work
}

// Start runs one node that only marks pods as running, until the test ends.
func Start(tb testing.TB, ns *cluster.Namespace, fault Fault) *Kubelet {
	tb.Helper()
	return StartPool(tb, ns, Pool{}, fault)
}

// StartPool is Start with more nodes, or slower ones.
func StartPool(tb testing.TB, ns *cluster.Namespace, pool Pool, fault Fault) *Kubelet {
	tb.Helper()
	return start(tb, ns, pool, always(fault), nil)
}

// StartByPod is Start with a fault that depends on the pod.
func StartByPod(tb testing.TB, ns *cluster.Namespace, faultOf func(*corev1.Pod) Fault) *Kubelet {
	tb.Helper()
	return start(tb, ns, Pool{}, faultOf, nil)
}

// StartWithProcesses runs a kubelet that starts a local process for each pod.
func StartWithProcesses(tb testing.TB, ns *cluster.Namespace, launch Launcher) *Kubelet {
	tb.Helper()
	return start(tb, ns, Pool{}, always(None), launch)
}

func start(tb testing.TB, ns *cluster.Namespace, pool Pool, faultOf func(*corev1.Pod) Fault, launch Launcher) *Kubelet {
	tb.Helper()
	k := &Kubelet{
		Nodes: ns.AddNodes(tb, cmp.Or(pool.Nodes, 1)),
		tb:    tb, pods: ns.Pods(), events: ns.Core.Events(ns.Name), startTime: pool.StartTime, launch: launch, work: pool.Work, dir: tb.TempDir(),
		faultOf: faultOf, nodeFaults: map[string]Fault{}, stops: map[types.UID]context.CancelFunc{},
	}
	ctx := tb.Context()
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(ns.Core.RESTClient(), "pods", ns.Name, fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { k.observe(ctx, object, false) },
			UpdateFunc: func(_, object any) { k.observe(ctx, object, false) },
			DeleteFunc: func(object any) { k.observe(ctx, object, true) },
		},
	})
	k.store = store
	k.lives.Go(func() { informer.RunWithContext(ctx) })
	tb.Cleanup(func() {
		k.lives.Wait()
		for _, p := range k.processes {
			p.ShowIfFailed(tb)
		}
	})
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		tb.Fatal("the kubelet never listed its pods")
	}
	return k
}

// observe begins the life of a newly bound pod and interrupts that of a deleted one.
func (k *Kubelet) observe(ctx context.Context, object any, gone bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, known := k.stops[pod.UID]; !known {
		wanted, stop := context.WithCancel(ctx)
		k.stops[pod.UID] = stop
		l := &life{kubelet: k, pod: pod.DeepCopy(), deleted: wanted.Done()}
		k.lives.Go(func() { l.play(ctx) })
	}
	if gone || pod.DeletionTimestamp != nil {
		k.stops[pod.UID]()
	}
}
