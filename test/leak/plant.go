// Package leak plants marked secrets in what a proxy reads, and looks for them in all that it gives out.
package leak

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
)

// Mark is in every secret. It is short and could be a name, so that neither length nor shape gives it away.
const Mark = "zq7x"

// Secrets are the forms that one takes.
var Secrets = []string{
	Mark, "Error" + Mark, "OutOf" + Mark, Mark + ": " + Mark, `say "` + Mark + `"`, Mark + "\n" + Mark, "--password=" + Mark,
	"https://" + Mark + "@host/a.jar", "s3a://" + Mark + ":a/" + Mark + "@bucket/a.jar", "user:p@" + Mark + "@db", "http://host/a.jar?sig=a/" + Mark,
	Mark + strings.Repeat("é"+Mark, 2000),
}

// Images have credentials in their names.
var Images = []string{
	"user:" + Mark + "@registry.example/worker:1", Mark + "@registry.example/worker", "https://" + Mark + "@registry.example/worker",
	Mark + ":1/" + Mark + "@registry.example:5000/worker", "registry.example/worker?token=" + Mark,
}

// A Planter draws from one seed.
type Planter struct{ *rand.Rand }

// NewPlanter returns the planter of a seed.
func NewPlanter(seed int) Planter { return Planter{rand.New(rand.NewPCG(uint64(seed), 0))} }

// Pick returns one of the choices.
func Pick[T any](p Planter, choices ...T) T { return choices[p.IntN(len(choices))] }

// Secret returns one of the Secrets.
func (p Planter) Secret() string { return Pick(p, Secrets...) }

var slot = regexp.MustCompile(`<name>|<text>`)

// Text fills a program's message. <name> is where the program itself names a thing, and <text> where it quotes
// another: that gets a secret, or a Forgery of one of the others.
func (p Planter) Text(message string, others []string) string {
	return slot.ReplaceAllStringFunc(message, func(kind string) string {
		if kind == "<name>" {
			return "some-name"
		}
		return Pick(p, p.Secret(), p.Forgery(others))
	})
}

// Forgery is one of the messages with secrets for its names too, as a container or a webhook might print it.
func (p Planter) Forgery(messages []string) string {
	if message := Pick(p, messages...); slot.MatchString(message) {
		return slot.ReplaceAllString(message, Mark)
	}
	return p.Secret()
}

// Fill puts a secret in every string of a value, giving each list and map an item and each pointer a target.
// It leaves alone the types that have a syntax of their own, such as times.
func Fill[T any](p Planter, into *T) { p.fill(reflect.ValueOf(into).Elem()) }

func (p Planter) fill(v reflect.Value) {
	switch t := v.Type(); {
	case t.Implements(reflect.TypeFor[json.Marshaler]()), !v.CanSet():
	case t.Kind() == reflect.String:
		v.SetString(Pick(p, Secrets[:len(Secrets)-1]...))
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		p.fill(v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		p.fill(v.Index(0))
	case t.Kind() == reflect.Map:
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		p.fill(key)
		p.fill(value)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, value)
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			p.fill(v.Field(i))
		}
	}
}

// Diagnostics are messages of a ResourceManager and a NodeManager, for Text.
var Diagnostics = []string{
	"<text>", "[2026-01-01 00:00:00.000]File <text> does not exist\n<text>",
	"File does not exist: <text>", "Resource <text> changed on src filesystem",
	"Failed to download resource { { <text>, 1, FILE, null } } java.io.IOException: <text>\nCaused by: <text>",
	"Exception from container-launch.\nContainer id: container_1\nExit code: 1\nLast 4096 bytes of stderr :\n<text>",
	"Container [pid=1] is running beyond the 'PHYSICAL' memory limit. Current usage: 2.1 GB of 2 GB physical memory used\n<text>",
	"Application application_1_1 failed 1 times due to AM Container for appattempt_1 exited with  exitCode: 1\nDiagnostics: <text>",
	"Application application_1_1 submitted by user <text> to unknown queue: <text>",
}
