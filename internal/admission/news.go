package admission

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// This file is what a core tells its fleet, and does with what it hears. News may add a
// preference to a pod or end a cool-down, and can do nothing else.

const (
	// NewsLife is how long a report stands unless it is repeated.
	NewsLife = 20 * time.Second
	// hintEvery bounds the probes that a job wastes if its fault is not the one that others had.
	hintEvery = time.Minute
	// troubleMemory outlasts any pause between two probes of a template that is still wanted.
	troubleMemory = 15 * time.Minute
	maxTroubles   = 32
)

// A Topic is what a report says of its subject.
type Topic string

// The topics. A node is named, and images are the digest that a template begins with.
const (
	NodeFails       Topic = "node"
	ImagesFail      Topic = "images"
	ImagesRecovered Topic = "recovered"
)

// A Report is one workload's word to its fleet.
type Report struct {
	Topic             Topic
	Subject, Workload string
}

// News is what a fleet's reports add up to. Its JSON form is part of the admin API.
type News struct {
	// Nodes and Images fail for several jobs.
	Nodes  []string `json:"nodes,omitempty"`
	Images []string `json:"images,omitempty"`
	// Workloads are this proxy's for which those images fail too.
	Workloads []string `json:"workloads,omitempty"`
	// Recovered says when a job last came out of an outage of these images.
	Recovered map[string]time.Time `json:"-"`
}

type heard struct {
	nodes []string
	at    time.Time
}

// A trouble is the recent failures of a template's workers.
type trouble struct {
	images             string
	failedAt, hintedAt time.Time
	held               bool // a cool-down has been seen since
	started            bool // the latest verdict is a success
}

// noteForFleetLocked hears each verdict. A refused create says nothing of an image.
func (s *Start) noteForFleetLocked(verdict breaker.Verdict) {
	w, template := s.workload, s.demand.template
	images, _, hasImages := strings.Cut(template, ":")
	t := w.troubles[template]
	switch {
	case verdict == breaker.Failed && hasImages && !s.cause.AtCreate && s.cause.Suspects&blame.Template != 0:
		if t == nil && w.core.fleet() != nil && len(w.troubles) < maxTroubles {
			if w.troubles == nil {
				w.troubles = map[string]*trouble{}
			}
			t = &trouble{images: images}
			w.troubles[template] = t
		}
		if t != nil {
			t.failedAt, t.started = time.Now(), false
		}
	case t != nil && (verdict == breaker.Started || verdict == breaker.TakenBack):
		t.started = true
	}
}

// Reports returns what the fleet should know now. A recovery is told once.
func (c *Core) Reports() []Report {
	var reports []Report
	for _, w := range c.sorted() {
		reports = w.appendReports(reports)
	}
	return reports
}

func (w *Workload) appendReports(reports []Report) []Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steering.Hindsight { // elsewhere a node is avoided by a rule and not a preference, which could hold a job
		for node := range w.nodes.Avoid() {
			reports = append(reports, Report{NodeFails, node, w.name})
		}
	}
	maps.DeleteFunc(w.troubles, func(template string, t *trouble) bool {
		status := w.breaker.StatusOf(template)
		t.held = t.held || inOutage(status)
		switch {
		case t.held && t.started && (status.Proven || status.State == breaker.Closed):
			reports = append(reports, Report{ImagesRecovered, t.images, w.name})
			return true
		case status.State == breaker.Closed:
			return time.Since(t.failedAt) > NewsLife
		case time.Since(t.failedAt) > troubleMemory:
			return true
		case inOutage(status):
			reports = append(reports, Report{ImagesFail, t.images, w.name})
		}
		return false
	})
	return reports
}

// Hear acts on the fleet's news, and returns it with its Workloads.
func (c *Core) Hear(news News) News {
	c.heard.Store(&heard{news.Nodes, time.Now()})
	if len(news.Images)+len(news.Recovered) == 0 {
		return news
	}
	for _, w := range c.sorted() {
		if w.hear(news) {
			news.Workloads = append(news.Workloads, w.name)
		}
	}
	return news
}

func (w *Workload) hear(news News) (affected bool) {
	defer w.outbox.serve()
	w.mu.Lock()
	defer w.mu.Unlock()
	for template, t := range w.troubles {
		affected = affected || t.held && slices.Contains(news.Images, t.images)
		if !news.Recovered[t.images].After(t.failedAt) || time.Since(t.hintedAt) < hintEvery {
			continue
		}
		if status := w.breaker.StatusOf(template); status.State == breaker.Open && !status.AtCreate {
			t.hintedAt = time.Now()
			w.breaker.Probe(template, "another job with these images has recovered")
		}
	}
	return affected
}

// withFleetNodesLocked adds the nodes that fail for other jobs to those that this one avoids.
func (w *Workload) withFleetNodesLocked(own []string) []string {
	h := w.core.heard.Load()
	if h == nil || time.Since(h.at) > NewsLife || w.steering.MaxShare == 0 {
		return own
	}
	all := slices.Concat(own, h.nodes)
	slices.Sort(all)
	return slices.Compact(all)
}
