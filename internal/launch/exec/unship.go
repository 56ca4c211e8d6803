package exec

import (
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
)

const (
	// flinkShipVariable lists, with semicolons between them, the files that a JobManager gives its workers.
	flinkShipVariable = "_CLIENT_SHIP_FILES"
	// Spark's master reads them from the file after this option, in lists with an entry for each.
	sparkShipOption = "--dist-cache-conf"
	sparkListPrefix = "spark.yarn.cache."
	sparkNamesKey   = sparkListPrefix + "filenames"
	sparkShipFile   = "rmproxy-dist-cache.properties"
)

var sparkLists = []string{"filenames", "sizes", "timestamps", "visibilities", "types"}

// unship takes the archive, by its name in the container, off the files that a master gives
// its workers. Neither Flink nor Spark can be told to ship a file to the master alone.
func unship(name string, args []string, log *slog.Logger) (newArgs, variables []string) {
	if list := os.Getenv(flinkShipVariable); list != "" {
		files := slices.DeleteFunc(strings.Split(list, ";"), func(file string) bool {
			return strings.Contains(file, "'resourceKey':'"+name+"'") || strings.Contains(file, "{key="+name+",") // older releases have no JSON
		})
		variables = append(variables, flinkShipVariable+"="+strings.Join(files, ";"))
	}
	// It is the last option, and the job's own arguments may look like it.
	at := len(args) - 1
	if at < 1 || args[at-1] != sparkShipOption {
		return args, variables
	}
	text, err := os.ReadFile(args[at])
	if err == nil {
		err = os.WriteFile(sparkShipFile, []byte(withoutSparkFile(string(text), name)), 0o600)
	}
	if err != nil {
		log.Warn("the executors get the proxy's archive too", "cause", err.Error())
		return args, variables
	}
	return append(slices.Clone(args[:at]), sparkShipFile), variables
}

// withoutSparkFile edits properties as Java writes them: one to a line, with ":" and "#" escaped.
func withoutSparkFile(text, name string) string {
	lines := strings.Split(text, "\n")
	entry := -1
	for _, line := range lines {
		if uris, ok := strings.CutPrefix(line, sparkNamesKey+"="); ok {
			entry = slices.IndexFunc(strings.Split(uris, ","), func(uri string) bool {
				file, link, renamed := strings.Cut(uri, `\#`)
				return link == name || !renamed && path.Base(file) == name
			})
		}
	}
	for i, line := range lines {
		key, list, _ := strings.Cut(line, "=")
		if entries := strings.Split(list, ","); entry >= 0 && entry < len(entries) && slices.Contains(sparkLists, strings.TrimPrefix(key, sparkListPrefix)) {
			lines[i] = key + "=" + strings.Join(slices.Delete(entries, entry, entry+1), ",")
		}
	}
	return strings.Join(lines, "\n")
}
