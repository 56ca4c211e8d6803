// Package submit puts a private proxy beside the master of a YARN job, by adding to the
// user's own submit line. It packs the archive that goes with the job.
package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/rmproxy/rmproxy/deploy/yarn"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/launch/quote"
)

const (
	hookVariable   = "BASH_ENV"
	variablePrefix = "RMPROXY_YARN_SCHEDULER_"
)

// Options are the command's flags.
type Options struct {
	// Config and Binary are files. They are empty for the defaults, and for this program.
	Config, Binary string
	// Manager is "flink", "spark" or "hadoop", or empty if the command's name says which.
	Manager string
	// Notes takes what the user should know.
	Notes io.Writer
}

func (o Options) warn(text string) { fmt.Fprintln(o.Notes, "rmproxy: warning: "+text) }

// A Command is a submit line with the proxy's settings in it.
type Command struct {
	// Env has NAME=VALUE for each variable that differs from the user's.
	Env, Args []string
}

// String is the command as a shell takes it.
func (c Command) String() string { return quote.Words(slices.Concat(c.Env, c.Args)...) }

// Exec becomes the command, so that its signals, streams and exit code are its own.
func (c Command) Exec() error {
	path, err := exec.LookPath(c.Args[0])
	if err != nil {
		return err
	}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return fmt.Errorf("running %s: %w", path, syscall.Exec(path, c.Args, os.Environ()))
}

// A manager knows where one kind of client takes its settings from.
type manager interface {
	// confDirs lists where the client looks for yarn-site.xml, in its order.
	confDirs() []string
	// overrule adds to Hadoop's settings those of the client's own files and line.
	overrule(s site, confDir string) error
	// ownHook reports whether the job sets BASH_ENV for its master.
	ownHook() bool
	guard(ctx context.Context, p plan) (Command, error)
}

// A plan is what every master needs, in no manager's spelling.
type plan struct {
	archive    string
	schedulers []scheduler
}

type scheduler struct{ key, variable, upstream string }

// address is for the master's Hadoop to expand. The default is for a job that this one submits
// with its own configuration, and whose master has no proxy.
func (s scheduler) address() string { return "${env." + s.variable + ":-" + s.upstream + "}" }

// variables are the master's. The proxy changes the addresses, so a master that has none goes straight to the scheduler.
func (p plan) variables() []string {
	variables := []string{hookVariable + "=./" + yarn.Name + "/bin/hook.bash"}
	for _, s := range p.schedulers {
		variables = append(variables, s.variable+"="+s.upstream)
	}
	return variables
}

// Wrap packs the archive, and returns the command with the settings that ship and use it.
func Wrap(ctx context.Context, args []string, options Options) (Command, error) {
	m, err := recognize(ctx, slices.Clone(args), options)
	if err != nil {
		return Command{}, err
	}
	confDir := firstWith("yarn-site.xml", m.confDirs()...)
	if confDir == "" {
		return Command{}, errors.New("there is no yarn-site.xml: set HADOOP_CONF_DIR to the directory that has the cluster's")
	}
	s := newSite()
	for _, name := range []string{"core-site.xml", "yarn-site.xml"} {
		if path := filepath.Join(confDir, name); exists(path) {
			if err := s.load(path, 0); err != nil {
				return Command{}, err
			}
		}
	}
	if err := m.overrule(s, confDir); err != nil {
		return Command{}, err
	}
	for key, value := range s.values {
		if strings.HasPrefix(key, schedulerKey) && strings.Contains(value, variablePrefix) {
			return Command{}, fmt.Errorf("the job sets %s for rmproxy already: take out the settings that were made by hand", key)
		}
	}
	if m.ownHook() {
		return Command{}, errors.New("the job sets " + hookVariable + " for its master, which rmproxy needs: make the four settings by hand")
	}
	p, err := options.plan(s)
	if err != nil {
		return Command{}, err
	}
	upstreams := make([]string, len(p.schedulers))
	for i, s := range p.schedulers {
		upstreams[i] = s.upstream
	}
	fmt.Fprintf(options.Notes, "rmproxy: the scheduler is at %s (%s)\n", strings.Join(upstreams, " or "), confDir)
	return m.guard(ctx, p)
}

var (
	flinkCommand  = regexp.MustCompile(`^(flink|yarn-session\.sh|org\.apache\.flink\..*\.(CliFrontend|FlinkYarnSessionCli))$`)
	sparkCommand  = regexp.MustCompile(`^(spark\d?-(submit|shell|sql)|pyspark\d?|sparkR|org\.apache\.spark\.deploy\.SparkSubmit)$`)
	hadoopCommand = regexp.MustCompile(`^(hadoop|yarn|mapred)$`)
)

// recognize knows a client by its script, or by its main class on a line that starts Java itself.
func recognize(ctx context.Context, args []string, options Options) (manager, error) {
	l := &line{words: args, at: 1}
	if filepath.Base(args[0]) == "java" {
		l.at = max(1, 1+slices.IndexFunc(args, func(word string) bool { return flinkCommand.MatchString(word) || sparkCommand.MatchString(word) }))
	}
	name := filepath.Base(args[l.at-1])
	is := func(kind string, command *regexp.Regexp) bool {
		return strings.EqualFold(options.Manager, kind) || options.Manager == "" && command.MatchString(name)
	}
	switch {
	case is("flink", flinkCommand):
		return newFlink(l, name)
	case is("spark", sparkCommand):
		return newSpark(ctx, l, name)
	case is("hadoop", hadoopCommand):
		return newHadoop(ctx, l, options), nil
	case options.Manager != "":
		return nil, fmt.Errorf("--manager is %q, want flink, spark or hadoop", options.Manager)
	default:
		return nil, fmt.Errorf("%q is not flink, spark-submit, hadoop or the like: if it passes its arguments to one, say which with --manager", name)
	}
}

// plan takes the schedulers' addresses from the configuration file if that lists any.
func (o Options) plan(s site) (p plan, err error) {
	text, err := o.configText()
	if err != nil {
		return p, err
	}
	cfg, err := config.Parse(o.Config, []byte(text))
	if err != nil {
		return p, err
	}
	suffixes, err := s.suffixes()
	if err != nil {
		return p, err
	}
	listed := cfg.YARN.Scheduler
	if len(listed) > 0 && len(listed) != len(suffixes) {
		return p, fmt.Errorf("%s: yarn.scheduler lists %d, and yarn-site.xml has %d ResourceManagers: leave the key out", o.Config, len(listed), len(suffixes))
	}
	for i, suffix := range suffixes {
		var upstream string
		if len(listed) > 0 {
			upstream = listed[i].Upstream
		} else {
			if upstream, err = s.scheduler(suffix); err != nil {
				return p, err
			}
			text += fmt.Sprintf("\n[[yarn.scheduler]]\nupstream = %q\n", upstream)
		}
		p.schedulers = append(p.schedulers, scheduler{schedulerKey + suffix, fmt.Sprint(variablePrefix, i+1), upstream})
	}

	o.Config = cmp.Or(o.Config, yarn.ConfigFile)
	files, err := o.gather(text)
	if err != nil {
		return p, err
	}
	if files.needsLibc() {
		o.warn("this rmproxy is linked to the C library, and the job runs unguarded on a node with an older one: use a release, or build with CGO_ENABLED=0")
	}
	dir, err := cached(files.digest(), func(draft string) error { return files.writeArchive(filepath.Join(draft, yarn.Name)) })
	p.archive = filepath.Join(dir, yarn.Name)
	return p, err
}

// firstWith returns the first directory that has the file, or "".
func firstWith(file string, dirs ...string) string {
	for _, dir := range dirs {
		if dir != "" && exists(filepath.Join(dir, file)) {
			dir, _ = filepath.Abs(dir)
			return dir
		}
	}
	return ""
}

// below joins a path to a directory, unless there is none.
func below(dir, path string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, path)
}

// homeOf returns the directory above a program's bin, or "".
func homeOf(program string) string {
	path, err := exec.LookPath(program)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return ""
	}
	return filepath.Join(filepath.Dir(path), "..")
}

// usualConfDirs are where Hadoop's configuration is if no variable names it.
func usualConfDirs() []string {
	return []string{below(os.Getenv("HADOOP_HOME"), "etc/hadoop"), below(homeOf("hadoop"), "etc/hadoop"), "/etc/hadoop/conf"}
}

// overruleWith takes Hadoop's settings from those of a manager, in which they have a prefix.
func (s site) overruleWith(settings map[string]string, prefix string) {
	for key, value := range settings {
		if key, ok := strings.CutPrefix(key, prefix); ok {
			s.values[key] = value
		}
	}
}
