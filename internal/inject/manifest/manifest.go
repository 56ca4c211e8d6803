// Package manifest injects the sidecar into the objects of a YAML or JSON file.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/inject"
)

const maxFileSize = 8 << 20

// Options say what to inject.
type Options struct {
	Sidecar inject.Options
	// Manager, if set, is that of every pod which names none.
	Manager inject.Manager
	// LimitRanges, if set, lists the cluster's. The namespace is empty for an object that names none.
	LimitRanges func(namespace string) ([]corev1.LimitRange, error)
}

// Inject returns a file with the sidecar added, and notes for the user. A document that needs
// no change is returned as it came. Notes and errors begin with "NAME:LINE:".
func Inject(name string, in io.Reader, options Options) (out []byte, notes []string, err error) {
	f := &file{name: name, options: options}
	text, err := read(in)
	rewrite := f.rewriteYAML
	if isJSON(text) {
		rewrite = f.rewriteJSON
	}
	for _, f.visit = range []visitor{(*document).survey, (*document).injectObject} {
		if err == nil {
			out, err = rewrite(text)
		}
	}
	if at, ok := errors.AsType[*lineError](err); ok {
		return nil, nil, fmt.Errorf("%s:%d: %s", name, at.line, at.text)
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	case f.objects == 0:
		return nil, nil, fmt.Errorf("%s:1: the file is empty, want Kubernetes objects", name)
	case f.pods == 0:
		f.notes = append(f.notes, name+":1: nothing here is a pod or a kind that is known to hold one")
	case f.injected > 1 && !f.someAsk:
		f.notes = append(f.notes, fmt.Sprintf(`%s:1: %d pods got the sidecar: to choose among them, give the managers the label %s: "true"`,
			name, f.injected, inject.Label))
	}
	return out, f.notes, nil
}

type file struct {
	name    string
	options Options

	visit visitor
	// someAsk says that a pod has the label, so that those without it are not meant.
	someAsk     bool
	limitRanges []corev1.LimitRange
	accounts    []corev1.ServiceAccount

	objects, pods, injected int
	notes                   []string
}

type lineError struct {
	line int
	text string
}

func (e *lineError) Error() string { return e.text }

func errorAt(n *yaml.Node, format string, args ...any) error {
	return &lineError{n.Line, fmt.Sprintf(format, args...)}
}

// read returns UTF-8 with no byte order mark and no CRLF. PowerShell saves UTF-16.
func read(in io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(in, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, errors.New("the file is too large, want 8 MiB at most")
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }) {
			return nil, &lineError{number, "not text, want UTF-8 with no control characters"}
		}
	}
	return text, nil
}

// isJSON tells JSON from YAML in flow style, and from YAML whose first document is JSON.
func isJSON(text []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(text), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimSpace(rest), []byte(`"`)) && !marker.Match(text)
}

func (f *file) rewriteJSON(text []byte) ([]byte, error) {
	objects, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	edited := false
	for _, root := range objects {
		d, err := f.visitDocument(root)
		if err != nil {
			return nil, err
		}
		edited = edited || d.edited
		if err := json.Indent(&out, append(appendJSON(nil, root), '\n'), "", "  "); err != nil {
			return nil, err
		}
	}
	if !edited {
		return text, nil
	}
	return out.Bytes(), nil
}

func (f *file) visitDocument(root *yaml.Node) (*document, error) {
	d := &document{file: f, root: root}
	if isNull(root) {
		return d, nil
	}
	f.objects++
	if err := checkLimits(root); err != nil {
		return nil, err
	}
	return d, d.visitObject(nil, kind{}, f.visit)
}
