package config

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// WriteTo writes the effective configuration as a file that behaves the same.
func (c *Config) WriteTo(w io.Writer) (int64, error) {
	var out bytes.Buffer
	var table string
	for _, k := range append(c.keys(), c.resolve(admission.Generic, nil).keys()...) {
		name := k.name
		if strings.HasPrefix(name, "kubernetes.") && !c.ServesKubernetes() {
			continue // the table would turn the front on
		}
		if t, rest, ok := strings.Cut(name, "."); ok {
			if name = rest; t != table {
				table = t
				fmt.Fprintf(&out, "\n[%s]\n", table)
			}
		}
		if note := c.varies(k); note != "" {
			fmt.Fprintf(&out, "# %s = %s  # %s\n", name, k.show(), note)
		} else {
			fmt.Fprintf(&out, "%s = %s\n", name, k.show())
		}
	}
	for i, o := range c.overrides {
		c.writeOverride(&out, o, c.overrides[:i])
	}
	return out.WriteTo(w)
}

// varies says where a default has another value. Written as a key, it would win there too.
func (c *Config) varies(k key) string {
	if (k.name == kubernetesListenKey || k.name == adminListenKey || k.name == mesosListenKey) && c.shared[k.name] == nil {
		return "under exec: a free port"
	}
	var others []string // as "spark 2"
	for _, profile := range slices.Sorted(maps.Keys(profiles)) {
		for _, other := range c.resolve(profile, nil).keys() {
			if other.name == k.name && other.show() != k.show() {
				others = append(others, string(profile)+" "+other.show())
			}
		}
	}
	if len(others) > 0 {
		return "by client profile: " + strings.Join(others, ", ")
	}
	return ""
}

func (c *Config) writeOverride(out *bytes.Buffer, o override, earlier []override) {
	fmt.Fprintf(out, "\n[[policy]]\nworkload = %q\n", o.workload)
	if i := slices.IndexFunc(earlier, func(e override) bool { return e.workload.covers(o.workload) }); i >= 0 {
		fmt.Fprintf(out, "# Never applies: %q above matches first.\n", earlier[i].workload)
	}
	// The output sets both cool-downs above, so neither would follow the other here.
	bothCooldowns := o.layer[cooldownKey] != nil || o.layer[maxCooldownKey] != nil
	for _, k := range c.resolve(admission.Generic, o.layer).keys() {
		if o.layer[k.name] != nil || bothCooldowns && (k.name == cooldownKey || k.name == maxCooldownKey) {
			fmt.Fprintf(out, "%s = %s\n", k.name, k.show())
		}
	}
}
