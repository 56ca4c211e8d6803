package kube

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"net/http"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

const maxFamilies, maxSiblingBytes = 32, 16 << 10

// siblings spares the workers of a job their decoding, which would be a fifth of a create's cost.
// Their bodies are alike byte for byte, but for a few strings.
type siblings struct {
	families atomic.Pointer[[]*family] // newest first; one that is lost in a race is founded again
}

// A family is the bodies that are equally valid, and have the same template.
type family struct {
	eldest   *corev1.Pod
	template string
	gaps     []gap
	end      []byte   // what follows the last gap
	words    []string // of the command lines, without their ids
}

// A gap is a string that each sibling may have of its own.
type gap struct {
	before []byte // all since the last gap
	text   []byte // the eldest's
	role   role
	label  string
}

// read is readSent and templateOf. The pod must not be changed, and its spec may be a sibling's.
func (s *siblings) read(header http.Header, body []byte) (_ *corev1.Pod, template string) {
	if !isJSON(header) || len(body) > maxSiblingBytes {
		pod := readSent(header, body)
		return pod, templateOf(pod)
	}
	var known []*family
	if families := s.families.Load(); families != nil {
		known = *families
	}
	for _, f := range known {
		if pod := f.match(body); pod != nil {
			return pod, f.template
		}
	}
	pod, strict := readStrictly(body)
	if !strict {
		pod = readSent(header, body)
	}
	f := &family{eldest: pod, template: templateOf(pod)}
	if strict && f.findGaps(body) {
		s.families.Store(new(append([]*family{f}, known[:min(len(known), maxFamilies-1)]...)))
	}
	return pod, f.template
}

// match returns nil unless the body is the eldest's with other plain strings in its gaps.
func (f *family) match(body []byte) *corev1.Pod {
	name, labels, words := f.eldest.Name, make([][2]string, 0, 8), make([]string, 0, 16)
	for i := range f.gaps {
		g := &f.gaps[i]
		if !bytes.HasPrefix(body, g.before) {
			return nil
		}
		text, ok := plainString(body[len(g.before):])
		if !ok || manager.IsTelling(text) {
			return nil
		}
		switch body = body[len(g.before)+len(text):]; {
		case g.role == ownWord:
			words = append(words, string(text))
		case g.role == ownName:
			name = string(text)
		case g.role == ownLabel && !bytes.Equal(text, g.text):
			labels = append(labels, [2]string{g.label, string(text)})
		}
	}
	if !bytes.Equal(body, f.end) || !slices.Equal(withoutIDs(words, name), f.words) {
		return nil
	}
	pod := *f.eldest
	if pod.Name = name; len(labels) > 0 {
		pod.Labels = maps.Clone(pod.Labels)
	}
	for _, label := range labels {
		pod.Labels[label[0]] = label[1]
	}
	return &pod
}

// findGaps reads the eldest's body, which is valid. It gives up at any string that is not plain ASCII.
func (f *family) findGaps(body []byte) bool {
	var (
		path  memberPath
		words []string
		taken int
	)
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '{':
			path.depth++
		case '}':
			path.depth--
		case '"':
			text, ok := plainString(body[i+1:])
			if !ok || manager.IsTelling(text) {
				return false
			}
			from := i + 1
			if i = from + len(text); isName(body[i+1:]) {
				path.name(text)
				continue
			}
			g := gap{before: body[taken:from], text: text, role: path.role()}
			switch g.role {
			case sharedString:
				continue
			case ownLabel:
				g.label = string(path.names[2])
			case ownWord:
				words = append(words, string(text))
			case ownName, ownUnread:
			}
			f.gaps, taken = append(f.gaps, g), i
		}
	}
	f.end, f.words = body[taken:], withoutIDs(words, f.eldest.Name)
	return true
}

// isName tells a member's name by what follows it.
func isName(rest []byte) bool {
	for _, b := range rest {
		if b > ' ' {
			return b == ':'
		}
	}
	return false
}

// plainString returns the text up to a closing quote, if that needs no decoding. It looks at eight bytes
// at once. A subtraction sets the top bit of the first that is too low, and of none before it.
func plainString(rest []byte) (text []byte, ok bool) {
	const each = 0x0101010101010101
	i := 0
	for ; i+8 <= len(rest); i += 8 {
		word := binary.LittleEndian.Uint64(rest[i:])
		if ends := (word | (word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)) & (0x80 * each); ends != 0 {
			i += bits.TrailingZeros64(ends) / 8
			return rest[:i], rest[i] == '"'
		}
	}
	for ; i < len(rest); i++ {
		if b := rest[i]; b < ' ' || b >= utf8.RuneSelf || b == '"' || b == '\\' {
			return rest[:i], b == '"'
		}
	}
	return nil, false
}

// A role is what a string is to admission.
type role int

const (
	sharedString role = iota
	ownName
	ownLabel
	ownWord   // of a command line, which counts without its ids
	ownUnread // by templateOf and manager.Of
)

// A memberPath has the outermost names that lead to a value. Lists add nothing to it.
type memberPath struct {
	names [4][]byte
	depth int
}

func (p *memberPath) name(name []byte) {
	if 0 < p.depth && p.depth <= len(p.names) {
		p.names[p.depth-1] = name
	}
}

func (p *memberPath) role() role {
	is := func(i int, name string) bool { return string(p.names[i]) == name }
	inContainer := is(0, "spec") && (is(1, "containers") || is(1, "initContainers"))
	switch {
	case p.depth == 4 && inContainer && (is(2, "env") && is(3, "value") || is(2, "volumeMounts") && is(3, "mountPath")),
		p.depth == 2 && is(0, "spec") && is(1, "hostname"):
		return ownUnread
	case p.depth == 3 && inContainer && (is(2, "args") || is(2, "command")):
		return ownWord
	case p.depth == 3 && is(0, "metadata") && is(1, "labels"):
		return ownLabel
	case p.depth == 2 && is(0, "metadata") && is(1, "name"):
		return ownName
	default:
		return sharedString
	}
}
