package submit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rmproxy/rmproxy/deploy/yarn"
)

const (
	mapReduceArchivesKey  = "tmparchives" // what -archives sets
	mapReduceMasterPrefix = "yarn.app.mapreduce.am.env."
	tezArchivesKey        = "tez.aux.uris"
	// Jobs set tez.am.launch.env for themselves, and leave this one alone.
	tezMasterKey = "tez.am.launch.cluster-default.env"

	mapReduceSite, tezSite, yarnSite = "mapred-site.xml", "tez-site.xml", "yarn-site.xml"
)

// hadoop is any client that reads Hadoop's configuration, to submit MapReduce or Tez. Not every
// job takes options, nor in the same place, so it gets its settings as a directory of files.
type hadoop struct {
	*line
	Options

	program   string // Hadoop's own command
	classPath []string
	confDir   string
	site      site
	// fromFiles has the keys that the files after -conf set. Those win over any site's.
	fromFiles site
}

func newHadoop(ctx context.Context, l *line, options Options) *hadoop {
	h := &hadoop{line: l, Options: options, program: "hadoop", fromFiles: newSite()}
	if beside := below(homeOf(l.words[0]), "bin/hadoop"); exists(beside) {
		h.program = beside
	}
	if len(l.words) > 2 && l.words[1] == "--config" {
		l.note("--config", 2, 0)
	}
	l.noteJavaStyle("-D", "-archives", "-conf")
	h.confDir = firstWith(yarnSite, h.confDirs()...)
	output, _ := h.command(ctx, "classpath").Output() // without it, only the usual places are searched
	h.classPath = filepath.SplitList(strings.TrimSpace(string(output)))
	return h
}

func (h *hadoop) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, h.program, args...)
	command.Env = append(os.Environ(), "HADOOP_CONF_DIR="+h.confDir)
	return command
}

func (h *hadoop) confDirs() []string {
	return append([]string{
		h.settings(map[string]string{})["--config"], os.Getenv("HADOOP_CONF_DIR"), os.Getenv("YARN_CONF_DIR"),
		below(os.Getenv("HADOOP_HOME"), "etc/hadoop"), below(homeOf(h.words[0]), "etc/hadoop"),
	}, usualConfDirs()...)
}

// find returns the file that the client would read, or "".
func (h *hadoop) find(name string) string {
	return below(firstWith(name, slices.Concat([]string{h.confDir}, h.classPath, []string{os.Getenv("TEZ_CONF_DIR")})...), name)
}

func (h *hadoop) ownHook() bool { return h.site.values[mapReduceMasterPrefix+hookVariable] != "" }

func (h *hadoop) overrule(s site, _ string) error {
	h.site = s
	// The cluster's addresses are yarn-site.xml's, which a job reads after mapred-site.xml.
	for _, path := range []string{h.find(mapReduceSite), h.find(yarnSite), h.find(tezSite)} {
		if path != "" {
			if err := s.load(path, 0); err != nil {
				return err
			}
		}
	}
	for _, o := range h.options {
		// A job may have an option of this name for itself, and Hadoop passes over a missing file.
		if o.name != "-conf" || newSite().load(h.value(o), 0) != nil {
			continue
		}
		h.at = o.word + 1 // a job that takes this option takes -D here
		for _, into := range []site{s, h.fromFiles} {
			if err := into.load(h.value(o), 0); err != nil {
				return fmt.Errorf("-conf: %w", err)
			}
		}
	}
	maps.Copy(s.values, h.settings(map[string]string{}))
	return nil
}

func (h *hadoop) guard(ctx context.Context, p plan) (Command, error) {
	archive := "file://" + p.archive
	sites := map[string]map[string]string{
		yarnSite:      {},
		mapReduceSite: {mapReduceArchivesKey: extend(h.site.values[mapReduceArchivesKey], archive)},
	}
	for _, s := range p.schedulers {
		sites[yarnSite][s.key] = s.address()
	}
	for _, variable := range p.variables() {
		name, value, _ := strings.Cut(variable, "=")
		sites[mapReduceSite][mapReduceMasterPrefix+name] = value
	}
	if h.find(tezSite) != "" {
		if tez, err := h.tezSettings(ctx, p); err != nil {
			h.warn("a Tez job runs unguarded: " + err.Error())
		} else {
			sites[tezSite] = tez
		}
	}
	all := map[string]string{}
	for _, name := range []string{yarnSite, mapReduceSite, tezSite} {
		maps.Copy(all, sites[name])
	}
	keys := slices.Sorted(maps.Keys(all))
	if i := slices.IndexFunc(keys, func(key string) bool { return h.site.final[key] }); i >= 0 {
		h.warn("the job runs unguarded: the cluster marks " + keys[i] + " as final")
		return Command{Args: h.words}, nil
	}

	for _, key := range keys {
		if _, overruled := h.fromFiles.values[key]; overruled {
			h.set(key, all[key], "-D", key+"="+all[key])
		} else {
			h.set(key, all[key])
		}
	}
	h.change("-archives", func(own string) string { return extend(own, archive) })
	dir, err := h.overlay(sites)
	if err != nil {
		return Command{}, err
	}
	h.set("--config", dir)
	command := Command{Env: []string{"HADOOP_CONF_DIR=" + dir}, Args: h.finished()}
	if os.Getenv("YARN_CONF_DIR") != "" {
		command.Env = append(command.Env, "YARN_CONF_DIR="+dir)
	}
	return command, nil
}

func (h *hadoop) tezSettings(ctx context.Context, p plan) (map[string]string, error) {
	uri, err := h.upload(ctx, p.archive)
	settings := map[string]string{
		// Without a name of its own, a lone archive would replace Tez's.
		tezArchivesKey: extend(h.site.values[tezArchivesKey], uri+"#"+yarn.Name),
		tezMasterKey:   extend(h.site.values[tezMasterKey], strings.Join(p.variables(), ",")),
	}
	for _, s := range p.schedulers {
		settings[s.key] = "${env." + s.variable + "}" // Tez's client would expand a default, and send that
	}
	return settings, err
}

// upload puts the archive into the user's home on the cluster's file system, since Tez uploads
// nothing. It never replaces the file, which a job that runs may still need.
func (h *hadoop) upload(ctx context.Context, archive string) (uri string, err error) {
	if strings.HasPrefix(cmp.Or(h.site.get("fs.defaultFS"), h.site.get("fs.default.name"), "file:"), "file:") {
		return "file://" + archive, nil
	}
	name := ".rmproxy-" + filepath.Base(filepath.Dir(archive)) + ".tgz"
	isThere := func() bool { return h.command(ctx, "fs", "-test", "-e", name).Run() == nil }
	if isThere() {
		return name, nil
	}
	_ = h.command(ctx, "fs", "-mkdir", "-p", ".").Run() // if that mattered, -put says so
	if output, err := h.command(ctx, "fs", "-put", "file://"+archive, name).CombinedOutput(); err != nil && !isThere() {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return "", fmt.Errorf("`hadoop fs -put` of the archive: %w: %s", err, lines[len(lines)-1])
	}
	return name, nil
}
