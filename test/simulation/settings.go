package simulation

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// ampleBudget is never spent, and makes the proxy's status show what it has charged.
const ampleBudget = 1_000_000

// tunings are for workloads whose managers bear all. The others keep the defaults, on which no task may be lost.
var tunings = []string{
	"", "", "limiter.rate = 2\nlimiter.burst = 3", "limiter.max_starting = 3", "limiter.max_live = 6", "limiter.max_wait = \"0s\"",
	"limiter.max_queue = 3", "breaker.park = false", "breaker.hold = false", "breaker.cooldown = \"2s\"", "breaker.failures = 2", "dedupe.enabled = false",
}

// settings are what the configuration file says, and what is known to be in force.
type settings struct {
	text            string
	broken, pending bool
	observe         bool
	observing       bool
	observedUntil   time.Duration
}

func (w *world) settingsFile() string { return filepath.Join(w.dir, "rmproxy.toml") }

// keepReconfiguring is an operator who edits the file throughout the storm, and then goes back to the defaults.
func (w *world) keepReconfiguring() {
	for w.now() < w.storm && w.rest(min(w.between(time.Second, 2*w.reloadEvery), w.storm-w.now())) {
		w.configure()
	}
}

func (w *world) configure() {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, storms := &w.settings, w.now() < w.storm
	if s.broken = storms && s.text != "" && w.random.IntN(8) == 0; s.broken {
		must(os.WriteFile(w.settingsFile(), []byte(s.text+"\nlimiter.rate = "), 0o600))
		return
	}
	var text strings.Builder
	if s.observe = storms && !w.strict && w.random.IntN(25) == 0; s.observe {
		text.WriteString("mode = \"observe\"\n")
	}
	fmt.Fprintf(&text, "breaker.budget = %d\n", ampleBudget)
	for _, a := range w.accounts {
		if storms && a.bearsAll() {
			budget := ampleBudget
			if w.random.IntN(3) == 0 {
				budget = a.spent + 1 + w.random.IntN(10)
			}
			fmt.Fprintf(&text, "[[policy]]\nworkload = %q\nbreaker.budget = %d\n%s\n", a.name, budget, tunings[w.random.IntN(len(tunings))])
		}
		a.exhaustedAt = 0
	}
	s.pending = s.pending || s.text != text.String()
	s.text, s.observing = text.String(), s.observing || s.observe
	w.noteLocked("operator writes", strings.ReplaceAll(s.text, "\n", "; "))
	must(os.WriteFile(w.settingsFile(), []byte(s.text), 0o600))
}

// mendSettingsLocked comes before a start, which a broken file would prevent.
func (w *world) mendSettingsLocked() {
	if s := &w.settings; s.broken {
		s.broken = false
		must(os.WriteFile(w.settingsFile(), []byte(s.text), 0o600))
	}
}

func (w *world) tookSettingsLocked() {
	s := &w.settings
	if s.observing {
		s.observedUntil = cmp.Or(w.now(), 1)
	}
	s.pending, s.observing = false, s.observe
}
