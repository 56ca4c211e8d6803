package submit

import (
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/rmproxy/rmproxy/internal/launch/quote"
)

// envScript reads Hadoop's script of the same name, which may set the variables back to the cluster's directory.
const envScript = `. %s
export HADOOP_CONF_DIR="${BASH_SOURCE[0]%%/*}"
[ -z "${YARN_CONF_DIR:-}" ] || export YARN_CONF_DIR="$HADOOP_CONF_DIR"
`

type siteFile struct {
	XMLName    xml.Name   `xml:"configuration"`
	Include    *include   `xml:"http://www.w3.org/2001/XInclude include"`
	Properties []property `xml:"property"`
}

type include struct {
	Href string `xml:"href,attr"`
}

type property struct {
	Name  string `xml:"name"`
	Value string `xml:"value"`
}

// overlay returns a directory that stands for Hadoop's, with more settings in some files.
// It copies nothing: each of its files links to the cluster's, or includes it.
func (h *hadoop) overlay(sites map[string]map[string]string) (string, error) {
	entries, err := os.ReadDir(h.confDir)
	if err != nil {
		return "", err
	}
	files, links := contents{}, contents{}
	for name, settings := range sites {
		var file siteFile
		if original := h.find(name); original != "" {
			file.Include = &include{(&url.URL{Scheme: "file", Path: original}).String()}
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			file.Properties = append(file.Properties, property{key, settings[key]})
		}
		if files[name], err = xml.MarshalIndent(file, "", "  "); err != nil {
			return "", err
		}
	}
	for _, entry := range entries {
		name, original := entry.Name(), filepath.Join(h.confDir, entry.Name())
		if slices.Contains([]string{"hadoop-env.sh", "yarn-env.sh", "mapred-env.sh"}, name) {
			files[name] = fmt.Appendf(nil, envScript, quote.Words(original))
		} else if files[name] == nil {
			links[name] = []byte(original)
		}
	}
	all := maps.Clone(links)
	maps.Copy(all, files)
	return cached("conf-"+all.digest(), func(draft string) (err error) {
		for name, text := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(draft, name), text, 0o600))
		}
		for name, original := range links {
			err = errors.Join(err, os.Symlink(string(original), filepath.Join(draft, name)))
		}
		return err
	})
}
