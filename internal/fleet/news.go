package fleet

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	// several is how many jobs make a failure news. The board keeps no more for one subject.
	several = 2
	// maxSubjects bounds each topic on the board, and so the nodes in a pod's preference.
	maxSubjects = 32
)

//go:embed exchange.lua
var exchangeSource string

var (
	exchangeScript = redis.NewScript(exchangeSource)
	digest         = regexp.MustCompile(`^[0-9a-f]{32}$`)
)

// A bulletin is the store's answer to an exchange.
type bulletin struct {
	round   int64
	proxies int
	reports []filedReport
}

// A filedReport has a digest for its Workload.
type filedReport struct {
	admission.Report
	age time.Duration
}

// exchange is the store's regular check. eager says that this proxy had something to report.
func (f *Fleet) exchange() (eager bool, err error) {
	var reports []admission.Report
	core, asked, round := f.settings.Core, f.store, f.census.round // only this goroutine changes them
	if core != nil {
		reports = publishable(core.Reports())
	}
	b, err := call(f, time.Now().Add(callTimeout), func(ctx context.Context) (bulletin, error) { return asked.exchange(ctx, round, reports) })
	if err != nil {
		return false, err
	}
	news := sumUp(b.reports)
	if core != nil {
		news = core.Hear(news)
	}
	f.mu.Lock()
	before := f.news
	f.news = news
	f.countLocked(b.round, b.proxies)
	f.mu.Unlock()
	if !slices.Equal(before.Nodes, news.Nodes) || !slices.Equal(before.Images, news.Images) {
		f.log.Info("what fails for several jobs has changed", "nodes", news.Nodes, "images", news.Images)
	}
	return len(reports) > 0, nil
}

// wellFormed keeps free text out of the store, and out of pods whatever the store holds.
func wellFormed(r admission.Report) bool {
	if r.Topic == admission.NodeFails {
		return validation.IsDNS1123Subdomain(r.Subject) == nil
	}
	return (r.Topic == admission.ImagesFail || r.Topic == admission.ImagesRecovered) && digest.MatchString(r.Subject)
}

// publishable returns as many reports as the board has room for, with digests for the workloads' names.
func publishable(all []admission.Report) (reports []admission.Report) {
	subjects, jobs := map[admission.Topic]int{}, map[admission.Report]int{}
	for _, r := range all {
		about := admission.Report{Topic: r.Topic, Subject: r.Subject}
		if !wellFormed(r) || jobs[about] == several || jobs[about] == 0 && subjects[r.Topic] == maxSubjects {
			continue
		}
		sum := sha256.Sum256([]byte(r.Workload))
		if r.Workload = fmt.Sprintf("%x", sum[:8]); slices.Contains(reports, r) {
			continue
		}
		if jobs[about]++; jobs[about] == 1 {
			subjects[r.Topic]++
		}
		reports = append(reports, r)
	}
	return reports
}

// sumUp leaves out the failures that were reported before a recovery.
func sumUp(reports []filedReport) admission.News {
	now := time.Now()
	reports = slices.DeleteFunc(reports, func(r filedReport) bool { return !wellFormed(r.Report) || r.age < 0 || r.age >= admission.NewsLife })
	recovered := map[string]time.Time{}
	for _, r := range reports {
		if at := now.Add(-r.age); r.Topic == admission.ImagesRecovered && at.After(recovered[r.Subject]) {
			recovered[r.Subject] = at
		}
	}
	failing := func(topic admission.Topic) []string {
		jobs := map[string]int{}
		for _, r := range reports {
			if r.Topic == topic && now.Add(-r.age).After(recovered[r.Subject]) {
				jobs[r.Subject]++
			}
		}
		maps.DeleteFunc(jobs, func(_ string, n int) bool { return n < several })
		subjects := slices.Sorted(maps.Keys(jobs))
		return subjects[:min(len(subjects), maxSubjects)]
	}
	news := admission.News{Nodes: failing(admission.NodeFails), Images: failing(admission.ImagesFail)}
	if len(recovered) > 0 {
		news.Recovered = recovered
	}
	return news
}

func (v *valkey) exchange(ctx context.Context, round int64, reports []admission.Report) (bulletin, error) {
	args := []any{round, censusRound.Milliseconds(), admission.NewsLife.Milliseconds(), maxSubjects, several}
	for _, r := range reports {
		args = append(args, string(r.Topic)+" "+r.Subject, r.Workload)
	}
	answer, err := exchangeScript.Run(ctx, v.Client, []string{v.census, v.board}, args...).Slice()
	if err != nil {
		return bulletin{}, v.withoutPassword(err)
	}
	// call recovers from an answer of another shape.
	now, b := answer[0].(int64), bulletin{round: answer[1].(int64), proxies: int(answer[2].(int64))}
	for line := range strings.Lines(answer[3].(string)) {
		var r admission.Report
		var at int64
		if _, err := fmt.Sscan(line, &r.Topic, &r.Subject, &r.Workload, &at); err == nil {
			b.reports = append(b.reports, filedReport{r, time.Duration(now-at) * time.Millisecond})
		}
	}
	return b, nil
}
