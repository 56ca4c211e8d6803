package podwatch

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/test/memnet"
)

func TestWorkloadsPastTheLimitShareAWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := memnet.Serve(t, kubesim.New())
		client := Client{Transport: server.Transport()}
		var err error
		client.REST, err = rest.RESTClientForConfigAndClient(&rest.Config{Host: "http://api.invalid", APIPath: "/api", ContentConfig: rest.ContentConfig{
			GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion(),
		}}, &http.Client{Transport: client.Transport})
		if err != nil {
			t.Fatal(err)
		}
		watchers := New(t.Context(), client, nil, slog.New(slog.DiscardHandler))
		t.Cleanup(watchers.Wait)
		for i := range maxNarrowWatches - 1 {
			watchers.byScope[Scope{"jobs", fmt.Sprint("app=", i)}] = &Watcher{}
		}
		for _, test := range []struct{ selector, want string }{{"app=last", "app=last"}, {"app=more", ""}, {"app=last", "app=last"}} {
			w := watchers.Expect(t.Context(), Scope{"jobs", test.selector})
			if w.Expected(); w.Scope().Selector != test.want {
				t.Errorf("%s is watched by %q, want %q", test.selector, w.Scope().Selector, test.want)
			}
		}
	})
}

func TestOnlyTheLatestEarlyNewsIsKept(t *testing.T) {
	var l ledger
	l.expect()
	for i := range maxEarlySightings + 1 {
		l.Record(watch.Added, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}}, false)
	}
	if len(l.early) != maxEarlySightings || l.early[0].uid != "1" {
		t.Errorf("%d are kept, from %s on", len(l.early), l.early[0].uid)
	}
}

func TestWatchThatStaysDownKeepsNothingOfThePodsItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workload, err := admission.New(config.Default().Policy, slog.New(slog.DiscardHandler)).Workload("jobs/etl", admission.Generic)
		if err != nil {
			t.Fatal(err)
		}
		l := ledger{pods: map[types.UID]*followed{}, blind: true}
		for i := range maxUnseenPods + 100 {
			l.Follow(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}}, workload.Adopt(""))
		}
		if len(l.pods) != maxUnseenPods || len(l.ended) != 0 {
			t.Errorf("%d pods are followed, and %d more remembered", len(l.pods), len(l.ended))
		}
	})
}

func TestOnlyTheLatestUnansweredCreatesAreForeseen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workload, err := admission.New(config.Default().Policy, slog.New(slog.DiscardHandler)).Workload("jobs/etl", admission.Generic)
		if err != nil {
			t.Fatal(err)
		}
		var l ledger
		first := workload.Adopt("")
		l.Foresee(first, Origin{}, time.Now())
		for range maxForeseen {
			l.Foresee(workload.Adopt(""), Origin{}, time.Now())
		}
		if len(l.foreseen) != maxForeseen || !first.Over() {
			t.Errorf("%d are foreseen, and the first is over: %t", len(l.foreseen), first.Over())
		}
	})
}

func TestPodsThatTheCoreHasNoRoomForAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := admission.New(config.Default().Policy, slog.New(slog.DiscardHandler))
		core.SetMaxWorkers(3)
		workload, err := core.Workload("jobs/etl", admission.Generic)
		if err != nil {
			t.Fatal(err)
		}
		l := ledger{pods: map[types.UID]*followed{}}
		for i := range 5 {
			start := workload.Adopt("")
			start.SetWorker(admission.Worker{ID: fmt.Sprint(i)})
			l.Follow(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}}, start)
		}
		if len(l.pods) != 3 {
			t.Errorf("%d pods are followed", len(l.pods))
		}
	})
}
