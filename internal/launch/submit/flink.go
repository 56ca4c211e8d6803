package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	flinkArchivesKey  = "yarn.ship-archives"
	flinkMasterPrefix = "containerized.master.env."
	flinkHadoopPrefix = "flink."
)

type flink struct {
	*line
	define string // the option that makes a setting
	values map[string]string
}

func newFlink(l *line, name string) (*flink, error) {
	if !strings.Contains(strings.ToLower(name), "session") {
		if l.at == len(l.words) || l.words[l.at] != "run" && l.words[l.at] != "run-application" {
			return nil, errors.New("want `flink run` or `flink run-application`: no other action starts a master")
		}
		l.at++
	}
	values, err := readFlinkConfig(os.Getenv("FLINK_CONF_DIR"), below(homeOf(l.words[0]), "conf"), below(os.Getenv("FLINK_HOME"), "conf"), "/etc/flink/conf")
	if err != nil {
		return nil, err
	}
	f := &flink{line: l, define: "-D"}
	// Flink 1 has an older parser for `-m yarn-cluster`, which ignores -D.
	hasTarget := slices.ContainsFunc(l.words, func(word string) bool { return word == "-t" || strings.HasPrefix(word, "--target") })
	if slices.Contains(l.words, "yarn-cluster") && !hasTarget && values["execution.target"] == "" {
		f.define = "-yD"
	}
	l.noteJavaStyle(f.define)
	f.values = l.settings(values)
	return f, nil
}

// readFlinkConfig returns flat keys, and lists with semicolons, as the command line has them.
func readFlinkConfig(dirs ...string) (map[string]string, error) {
	values := map[string]string{}
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		// The older file wins, and is not YAML but lines of "KEY: VALUE".
		if text, err := os.ReadFile(filepath.Join(dir, "flink-conf.yaml")); err == nil {
			for line := range strings.Lines(string(text)) {
				line, _, _ = strings.Cut(line, "#")
				if key, value, ok := strings.Cut(line, ": "); ok {
					values[strings.TrimSpace(key)] = strings.TrimSpace(value)
				}
			}
			break
		}
		if text, err := os.ReadFile(filepath.Join(dir, "config.yaml")); err == nil {
			var root yaml.Node
			if err := yaml.Unmarshal(text, &root); err != nil {
				return nil, fmt.Errorf("%s: %w", filepath.Join(dir, "config.yaml"), err)
			}
			for _, document := range root.Content {
				flatten(document, "", values)
			}
			break
		}
	}
	return values, nil
}

func flatten(node *yaml.Node, key string, into map[string]string) {
	switch node = cmp.Or(node.Alias, node); {
	case node.Kind == yaml.MappingNode && strings.Count(key, ".") < maxDepth:
		for pair := range slices.Chunk(node.Content, 2) {
			flatten(pair[1], strings.TrimPrefix(key+"."+pair[0].Value, "."), into)
		}
	case node.Kind == yaml.SequenceNode:
		var items []string
		_ = node.Decode(&items) // a list of anything else is none of ours
		into[key] = strings.Join(items, ";")
	case node.Tag != "!!null":
		into[key] = node.Value
	}
}

func (f *flink) confDirs() []string {
	return append([]string{
		cmp.Or(os.Getenv("HADOOP_CONF_DIR"), f.values["env.hadoop.conf.dir"]), cmp.Or(os.Getenv("YARN_CONF_DIR"), f.values["env.yarn.conf.dir"]),
	}, usualConfDirs()...)
}

func (f *flink) ownHook() bool { return f.values[flinkMasterPrefix+hookVariable] != "" }

func (f *flink) overrule(s site, _ string) error {
	s.overruleWith(f.values, flinkHadoopPrefix)
	return nil
}

func (f *flink) guard(_ context.Context, p plan) (Command, error) {
	define := func(key, value string) { f.set(key, value, f.define, key+"="+value) }
	var archives []string
	if own := f.values[flinkArchivesKey]; yaml.Unmarshal([]byte(own), &archives) != nil {
		archives = []string{strings.TrimRight(own, ";")}
	}
	define(flinkArchivesKey, strings.Join(append(archives, p.archive), ";"))
	for _, variable := range p.variables() {
		name, value, _ := strings.Cut(variable, "=")
		define(flinkMasterPrefix+name, value)
	}
	for _, scheduler := range p.schedulers {
		define(flinkHadoopPrefix+scheduler.key, scheduler.address())
	}
	return Command{Args: f.finished()}, nil
}
