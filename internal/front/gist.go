package front

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"strings"
	"sync"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// Any text of another program may quote a secret, and no search can find one that it was never told.
// So such text is not cleaned but recognised, and the proxy says what it means in words of its own.

const (
	maxGistBytes   = 16 << 10 // of a text that are looked at
	maxDetailBytes = 2 << 10
	cutMark        = " [...] "
)

// A Phrase is a pattern in another program's text, and the proxy's words for it.
type Phrase struct {
	pattern func() *regexp.Regexp
	words   string
}

// Say makes a phrase, whose words may use the pattern's groups. A group may take a number, or one of a
// list of words. It may take a name only if the pattern begins with ^, so that no quoted text comes before.
func Say(pattern, words string) Phrase {
	return Phrase{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) }), words}
}

// A Phrasebook lists phrases, the most telling first.
type Phrasebook []Phrase

// Gist returns the words of the first phrase that the text has, or "".
func (b Phrasebook) Gist(text string) string {
	if text == "" {
		return ""
	}
	text = text[:min(len(text), maxGistBytes)]
	for _, phrase := range b {
		if match := phrase.pattern().FindStringSubmatchIndex(text); match != nil {
			return string(phrase.pattern().ExpandString(nil, phrase.words, text, match))
		}
	}
	return ""
}

// Network is what can go wrong on the way to any server.
var Network = Phrasebook{
	Say(`(?i)no such host|UnknownHostException`, "no such host"),
	Say(`(?i)connection refused`, "connection refused"),
	Say(`(?i)connection reset|broken pipe`, "connection reset"),
	Say(`(?i)no route to host|network is unreachable`, "no route to the host"),
	Say(`certificate has expired`, "its certificate has expired"),
	Say(`certificate signed by unknown authority`, "its certificate has an unknown authority"),
	Say(`x509: `, "its certificate is not valid for it"),
	Say(`HTTP response to HTTPS client|not look like a TLS handshake`, "it does not speak TLS"),
	Say(`(?i)timeout|timed out|deadline ?exceeded`, "timeout"),
	Say(`context canceled`, "the call was given up"),
	Say(`\bEOF\b|connection lost|GOAWAY|stream error|server closed`, "the connection was closed"),
	Say(`malformed (HTTP|MIME)`, "its answer is not HTTP"),
	Say(`getting credentials`, "the credential plugin failed"),
}

// Cause has a reason and a gist that are safe, and what the other program said as its detail.
func Cause(reason, gist, said string) blame.Cause {
	return blame.Cause{Reason: reason, Text: Join(reason, gist), Detail: shorten(said)}
}

// Join puts a colon between the parts that are not empty.
func Join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ": " + second
}

// shorten keeps both ends of a long text, since the root of a chain of errors comes last. A Java
// trace loses its frames first. The result shares no memory with the text.
func shorten(text string) string {
	if text = strings.TrimSpace(text); len(text) > maxDetailBytes {
		var kept strings.Builder
		for line := range strings.Lines(text) {
			if !strings.HasPrefix(line, "\tat ") {
				kept.WriteString(line)
			}
		}
		text = strings.TrimSpace(kept.String())
	}
	if half := (maxDetailBytes - len(cutMark)) / 2; len(text) > maxDetailBytes {
		text = text[:half] + cutMark + text[len(text)-half:]
	}
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

// OwnError marks an error whose text quotes no other program, so that Describe may repeat it.
func OwnError(err error) error { return ownError{err} }

// Describe words the error of a call to a server, without anything that the server sent.
func Describe(err error) string {
	if own, ok := errors.AsType[ownError](err); ok {
		return own.Error()
	}
	if link, ok := errors.AsType[*net.OpError](err); ok && link.Op == "dial" {
		return link.Error()
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return file.Error()
	}
	if gist := Network.Gist(err.Error()); gist != "" {
		return gist
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("an unexpected answer (%T)", err)
}
