package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/fleet"
	"github.com/rmproxy/rmproxy/internal/server"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/valkey"
)

const (
	fleetJobs, workersEach = 500, 10
	// workerStartTime is from a simulated worker's create until it runs.
	workerStartTime = 200 * time.Millisecond
)

// A simulatedProxy is a sidecar's admission and its own client of the store, without a front.
type simulatedProxy struct {
	workload *admission.Workload
	fleet    *fleet.Fleet
}

func simulateProxies(b *testing.B, toml string) []simulatedProxy {
	b.Helper()
	cfg, err := config.Parse("bench.toml", []byte(toml))
	if err != nil {
		b.Fatal(err)
	}
	log, proxies := slog.New(slog.DiscardHandler), make([]simulatedProxy, fleetJobs)
	for i := range proxies {
		p, core := &proxies[i], admission.New(cfg.Policy, log)
		if p.workload, err = core.Workload("batch/job", admission.Generic); err != nil {
			b.Fatal(err)
		}
		if cfg.Fleet.URL == "" {
			continue
		}
		p.fleet = fleet.Open(server.FleetSettings(cfg.Fleet), log)
		core.SetFleet(p.fleet)
		b.Cleanup(func() {
			core.SetFleet(nil)
			p.fleet.Close()
		})
		p.fleet.Take(1, time.Now().Add(time.Minute)) // connects: real sidecars do not share a processor for that
	}
	return proxies
}

// create asks until it is admitted, and heeds Retry-After.
func (p simulatedProxy) create(b *testing.B) *admission.Start {
	b.Helper()
	for {
		start, err := p.workload.Admit(b.Context(), admission.Request{Template: "worker:1"})
		refusal, refused := errors.AsType[*admission.Refusal](err)
		if !refused {
			return start
		}
		time.Sleep(time.Duration(refusal.RetrySeconds()) * time.Second)
	}
}

func reportFallbacks(b *testing.B, proxies []simulatedProxy) {
	b.Helper()
	tokens := 0
	for _, p := range proxies {
		tokens += p.fleet.Status().FallbackTokens
	}
	b.ReportMetric(float64(tokens), "by-fallback")
}

// BenchmarkFleetRecovery fails the workers of 500 jobs, ends the fault for all at once, and
// counts the creates that follow. The settings are the defaults, but for a fallback_rate of
// rate / jobs. Run it with -benchtime 1x.
func BenchmarkFleetRecovery(b *testing.B) {
	b.Run("without", func(b *testing.B) {
		for b.Loop() {
			recoverJobs(b, simulateProxies(b, ""))
		}
	})
	b.Run("with", func(b *testing.B) {
		store := valkey.Start(b, valkey.Options{})
		for b.Loop() {
			proxies := simulateProxies(b, fmt.Sprintf("fleet = {url = %q, fallback_rate = 0.2}", store.URL()))
			before := store.Usage(b)
			creates := recoverJobs(b, proxies)
			after := store.Usage(b)
			b.ReportMetric(float64(after.Calls-before.Calls)/float64(creates), "calls/create")
			b.ReportMetric(float64((after.CPU-before.CPU).Microseconds())/float64(after.Calls-before.Calls), "store-µs/call")
			reportFallbacks(b, proxies)
		}
	})
}

// recoverJobs returns the number of creates, the failed ones included.
func recoverJobs(b *testing.B, proxies []simulatedProxy) int {
	b.Helper()
	doomed := make([]*admission.Start, len(proxies)*config.Default().Policy("", admission.Generic).Breaker.Failures)
	var jobs sync.WaitGroup
	for i := range doomed {
		jobs.Go(func() { doomed[i] = proxies[i%len(proxies)].create(b) })
		time.Sleep(time.Millisecond)
	}
	jobs.Wait()
	for _, start := range doomed {
		start.Report(admission.Event{Phase: admission.Failed, Cause: blame.Cause{Reason: "ErrImagePull", Text: "ErrImagePull", Suspects: blame.Template | blame.Node}})
	}

	healed := time.Now()
	creates := make([]time.Duration, len(proxies)*workersEach)
	for i := range creates {
		jobs.Go(func() {
			start := proxies[i/workersEach].create(b)
			creates[i] = time.Since(healed)
			time.Sleep(workerStartTime)
			start.Report(admission.Event{Phase: admission.Running})
		})
	}
	jobs.Wait()

	var lastFirst time.Duration
	for job := range slices.Chunk(creates, workersEach) {
		lastFirst = max(lastFirst, slices.Min(job))
	}
	slices.Sort(creates)
	peak := 0
	for i, at := range creates {
		end, _ := slices.BinarySearch(creates, at+time.Second)
		peak = max(peak, end-i)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(peak), "peak-creates/s")
	b.ReportMetric(lastFirst.Seconds(), "s-to-a-worker-each")
	b.ReportMetric(creates[len(creates)-1].Seconds(), "s-to-all-workers")
	return len(doomed) + len(creates)
}

// BenchmarkFleetStore gives the store's own processor time for a call, while it is kept busy
// by the connections of 500 proxies.
func BenchmarkFleetStore(b *testing.B) {
	for _, transport := range []string{"tcp", "tls"} {
		b.Run(transport, func(b *testing.B) {
			store := valkey.Start(b, valkey.Options{TLS: transport == "tls"})
			toml := fmt.Sprintf("[fleet]\nurl = %q\nrate = 1000\n", store.URL())
			if transport == "tls" {
				toml += fmt.Sprintf("ca_file = %q", loopback.Cert(b).CertFile)
			}
			empty := store.Usage(b)
			proxies := simulateProxies(b, toml)
			time.Sleep(time.Second)
			await.For(b, "every proxy to connect", fleetTime, func() bool {
				return !slices.ContainsFunc(proxies, func(p simulatedProxy) bool { return !p.fleet.Shared() })
			})
			before := store.Usage(b)
			for b.Loop() {
				callInTurn(proxies)
			}
			after := store.Usage(b)
			b.ReportMetric(float64((after.CPU-before.CPU).Microseconds())/float64(after.Calls-before.Calls), "store-µs/call")
			b.ReportMetric(float64((before.CPU-empty.CPU).Microseconds())/fleetJobs, "store-µs/joining-proxy")
			b.ReportMetric(float64(after.MemoryBytes-empty.MemoryBytes)/1024/fleetJobs, "store-KiB/proxy")
			reportFallbacks(b, proxies)
		})
	}
}

// callInTurn has each proxy take a token, 20 at a time.
func callInTurn(proxies []simulatedProxy) {
	var callers sync.WaitGroup
	for group := range slices.Chunk(proxies, len(proxies)/20) {
		callers.Go(func() {
			for _, p := range group {
				p.fleet.Take(1, time.Now().Add(time.Minute))
			}
		})
	}
	callers.Wait()
}
