package submit

import (
	"slices"
	"strings"
)

// A line is the user's command, with the options that have been recognized in it.
type line struct {
	words   []string
	at      int // where new options go
	options []option
	added   []string
}

// An option's value is the rest of a word, so that it can be replaced however it was spelled.
type option struct {
	name string
	word int
	skip int
}

// note records the option whose value begins at words[word][skip].
func (l *line) note(name string, word, skip int) {
	if word < len(l.words) {
		l.options = append(l.options, option{name, word, skip})
	}
}

// noteSetting records KEY=VALUE under its key.
func (l *line) noteSetting(word, skip int) {
	if word < len(l.words) {
		if key, _, ok := strings.Cut(l.words[word][skip:], "="); ok {
			l.note(key, word, skip+len(key)+1)
		}
	}
}

// noteJavaStyle records each -DKEY=VALUE and -D KEY=VALUE, where define is "-D", and the named options.
func (l *line) noteJavaStyle(define string, named ...string) {
	for i := l.at; i < len(l.words); i++ {
		name, _, inline := strings.Cut(l.words[i], "=")
		if strings.HasPrefix(name, "--") {
			name = name[1:] // Commons CLI takes either
		}
		switch {
		case l.words[i] == define:
			i++
			l.noteSetting(i, 0)
		case strings.HasPrefix(l.words[i], define):
			l.noteSetting(i, len(define))
		case slices.Contains(named, name) && inline:
			l.note(name, i, strings.Index(l.words[i], "=")+1)
		case slices.Contains(named, name):
			i++
			l.note(name, i, 0)
		}
	}
}

func (l *line) value(o option) string { return l.words[o.word][o.skip:] }

// settings returns the last value of each option, over those that a file has given.
func (l *line) settings(fromFile map[string]string) map[string]string {
	for _, o := range l.options {
		fromFile[o.name] = l.value(o)
	}
	return fromFile
}

// change gives an option another value wherever it stands, and reports whether it does anywhere.
func (l *line) change(name string, to func(old string) string) (found bool) {
	for _, o := range l.options {
		if o.name == name {
			l.words[o.word], found = l.words[o.word][:o.skip]+to(l.value(o)), true
		}
	}
	return found
}

// set replaces an option's value, or else adds the words that spell it.
func (l *line) set(name, value string, spelled ...string) {
	if !l.change(name, func(string) string { return value }) {
		l.added = append(l.added, spelled...)
	}
}

func (l *line) finished() []string { return slices.Concat(l.words[:l.at], l.added, l.words[l.at:]) }

// extend appends to a list with commas, which may be empty.
func extend(list, more string) string {
	if list = strings.TrimRight(list, ", \t\r\n"); list == "" {
		return more
	}
	return list + "," + more
}
