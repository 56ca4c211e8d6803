package submit

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/ianaindex"
)

const (
	rmPrefix      = "yarn.resourcemanager."
	schedulerKey  = rmPrefix + "scheduler.address"
	schedulerPort = "8030"
	anyHost       = "0.0.0.0"
	// maxDepth is Hadoop's limit on variables in variables, and ours on includes.
	maxDepth = 20
)

var variable = regexp.MustCompile(`\$\{([^${} ]+)\}`)

// A site is Hadoop's configuration, as a client reads it.
type site struct {
	values map[string]string
	final  map[string]bool
}

func newSite() site {
	return site{values: map[string]string{rmPrefix + "hostname": anyHost}, final: map[string]bool{}}
}

// An element is any part of a file: a configuration, a property, an include or its fallback.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Text     string     `xml:",chardata"`
	Children []element  `xml:",any"`
}

// field returns a child's text or an attribute, since a property may be written either way.
func (e element) field(name string) (value string, found bool) {
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			return child.Text, true
		}
	}
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			return attr.Value, true
		}
	}
	return "", false
}

func (s site) load(path string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%s includes itself", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	decoder := xml.NewDecoder(file)
	decoder.CharsetReader = func(name string, r io.Reader) (io.Reader, error) {
		encoding, err := ianaindex.IANA.Encoding(name)
		if err != nil || encoding == nil {
			return r, nil //nolint:nilerr // the keys that matter are ASCII
		}
		return encoding.NewDecoder().Reader(r), nil
	}
	var root element
	if err := decoder.Decode(&root); err != nil {
		return fmt.Errorf("%s is not Hadoop's XML: %w", path, err)
	}
	return s.take(root, filepath.Dir(path), depth)
}

func (s site) take(e element, dir string, depth int) error {
	switch e.XMLName.Local {
	case "property":
		name, _ := e.field("name")
		value, _ := e.field("value")
		final, _ := e.field("final")
		if name = strings.TrimSpace(name); !s.final[name] {
			s.values[name], s.final[name] = cmp.Or(value, s.values[name]), final == "true"
		}
		return nil
	case "include":
		href, _ := e.field("href")
		if href = strings.TrimPrefix(href, "file:"); !filepath.IsAbs(href) {
			href = filepath.Join(dir, href)
		}
		err := s.load(href, depth+1)
		if _, fallsBack := e.field("fallback"); !fallsBack || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, child := range e.Children {
		if err := s.take(child, dir, depth); err != nil {
			return err
		}
	}
	return nil
}

// get expands ${key}, ${env.NAME} and ${env.NAME:-default}, and leaves what it does not know.
func (s site) get(key string) string {
	value := s.values[key]
	for range maxDepth {
		at := variable.FindStringSubmatchIndex(value)
		if at == nil {
			break
		}
		name := value[at[2]:at[3]]
		meaning := s.values[name]
		if name, ok := strings.CutPrefix(name, "env."); ok {
			name, fallback, _ := strings.Cut(name, "-")
			meaning = cmp.Or(os.Getenv(strings.TrimSuffix(name, ":")), fallback)
		}
		if meaning == "" {
			break
		}
		value = value[:at[0]] + meaning + value[at[1]:]
	}
	return strings.TrimSpace(value)
}

// suffixes are what each ResourceManager's keys end in. Under HA a master ignores the keys without an id.
func (s site) suffixes() ([]string, error) {
	if !strings.EqualFold(s.get(rmPrefix+"ha.enabled"), "true") {
		return []string{""}, nil
	}
	var suffixes []string
	for id := range strings.SplitSeq(s.get(rmPrefix+"ha.rm-ids"), ",") {
		if id = strings.TrimSpace(id); id != "" {
			suffixes = append(suffixes, "."+id)
		}
	}
	if len(suffixes) == 0 {
		return nil, errors.New(rmPrefix + "ha.enabled is true, and " + rmPrefix + "ha.rm-ids is empty")
	}
	return suffixes, nil
}

// scheduler returns HOST:PORT.
func (s site) scheduler(suffix string) (string, error) {
	address := cmp.Or(s.get(schedulerKey+suffix), s.get(rmPrefix+"hostname"+suffix))
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = address, schedulerPort
	}
	// With no address at all the cluster is one host. With only that for submits, the nodes know more than this client.
	submitTo := s.get(rmPrefix + "address" + suffix)
	if host == "" || host == anyHost && submitTo != "" && !strings.HasPrefix(submitTo, anyHost) || strings.Contains(address, "$") {
		return "", fmt.Errorf("%s is %q, want the scheduler's HOST:PORT: set it, or list yarn.scheduler in --config", schedulerKey+suffix, address)
	}
	return net.JoinHostPort(host, port), nil
}
