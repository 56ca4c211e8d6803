package submit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	sparkHadoopPrefix = "spark.hadoop."
	sparkMasterPrefix = "spark.yarn.appMasterEnv."
)

// sparkSwitches are the options that take no value.
var sparkSwitches = []string{"-h", "--help", "-v", "--verbose", "--version", "--supervise", "--load-spark-defaults", "-S", "--silent"}

var (
	continuedLine = regexp.MustCompile(`\\\r?\n[ \t]*`)
	propertyLine  = regexp.MustCompile(`(?m)^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?(.*)$`)
	escapedMark   = regexp.MustCompile(`\\(\W)`)
)

type spark struct {
	*line
	dirs   []string
	values map[string]string
}

func newSpark(ctx context.Context, l *line, name string) (*spark, error) {
	takesJob := !strings.Contains(name, "shell") && !strings.Contains(name, "sql")
	for i := l.at; i < len(l.words); i++ {
		option, _, inline := strings.Cut(l.words[i], "=")
		if !strings.HasPrefix(option, "-") && takesJob {
			break // the rest are the job's own
		}
		if !strings.HasPrefix(option, "-") || slices.Contains(sparkSwitches, option) {
			continue
		}
		skip := len(option) + 1
		if !inline {
			i, skip = i+1, 0
		}
		if option == "--conf" || option == "-c" {
			l.noteSetting(i, skip)
		} else {
			l.note(option, i, skip)
		}
	}

	confDir := cmp.Or(os.Getenv("SPARK_CONF_DIR"), below(os.Getenv("SPARK_HOME"), "conf"), below(homeOf(l.words[0]), "conf"))
	if !exists(confDir) {
		confDir = "/etc/spark/conf"
	}
	files, values := []string{filepath.Join(confDir, "spark-defaults.conf")}, map[string]string{}
	if own := l.settings(map[string]string{})["--properties-file"]; own != "" && slices.Contains(l.words, "--load-spark-defaults") {
		files = append(files, own)
	} else if own != "" {
		files = []string{own}
	}
	for _, file := range files {
		text, _ := os.ReadFile(file) // Spark says so if it misses the file
		for _, match := range propertyLine.FindAllStringSubmatch(continuedLine.ReplaceAllString(string(text), ""), -1) {
			values[match[1]] = escapedMark.ReplaceAllString(strings.TrimSpace(match[2]), "$1")
		}
	}
	s := &spark{line: l, dirs: sparkConfDirs(ctx, confDir), values: l.settings(values)}
	if master := cmp.Or(s.values["--master"], s.values["spark.master"], "yarn"); !strings.HasPrefix(master, "yarn") {
		return nil, fmt.Errorf("the job's master is %q, and rmproxy submit is for --master yarn", master)
	}
	return s, nil
}

// sparkConfDirs asks spark-env.sh, which may name another cluster than the user's variables do.
func sparkConfDirs(ctx context.Context, confDir string) []string {
	const script = `. "$1" >/dev/null 2>&1; printf '%s\n' "$HADOOP_CONF_DIR" "$YARN_CONF_DIR"`
	dirs := []string{os.Getenv("HADOOP_CONF_DIR"), os.Getenv("YARN_CONF_DIR")}
	if file := filepath.Join(confDir, "spark-env.sh"); exists(file) {
		if output, err := exec.CommandContext(ctx, "bash", "-c", script, "bash", file).Output(); err == nil {
			dirs = strings.Split(string(output), "\n")
		}
	}
	return slices.Concat([]string{confDir}, dirs, usualConfDirs())
}

func (s *spark) confDirs() []string { return s.dirs }

func (s *spark) ownHook() bool { return s.values[sparkMasterPrefix+hookVariable] != "" }

func (s *spark) overrule(site site, _ string) error {
	site.overruleWith(s.values, sparkHadoopPrefix)
	return nil
}

func (s *spark) guard(_ context.Context, p plan) (Command, error) {
	// --archives is added to spark.yarn.dist.archives, but takes the place of spark.archives.
	archives := extend(cmp.Or(s.values["--archives"], s.values["spark.archives"]), "file://"+p.archive)
	s.set("--archives", archives, "--archives", archives)
	conf := func(key, value string) { s.set(key, value, "--conf", key+"="+value) }
	for _, variable := range p.variables() {
		name, value, _ := strings.Cut(variable, "=")
		conf(sparkMasterPrefix+name, value)
	}
	for _, scheduler := range p.schedulers {
		conf(sparkHadoopPrefix+scheduler.key, scheduler.address())
	}
	return Command{Args: s.finished()}, nil
}
