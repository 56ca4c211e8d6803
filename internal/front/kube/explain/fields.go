package explain

import (
	"reflect"
	"regexp"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/front"
)

const maxFields = 3

var complaints = map[metav1.CauseType]string{
	metav1.CauseTypeFieldValueRequired:     "is required",
	metav1.CauseTypeFieldValueNotFound:     "names something that is not found",
	metav1.CauseTypeFieldValueDuplicate:    "is a duplicate",
	metav1.CauseTypeFieldValueNotSupported: "has an unsupported value",
	metav1.CauseTypeForbidden:              "is forbidden",
	metav1.CauseTypeTooLong:                "is too long",
	metav1.CauseTypeTooMany:                "has too many items",
}

// rules end the server's complaint, after the value that it quotes.
var rules = front.Phrasebook{
	front.Say(`must be less than or equal to (cpu|memory|ephemeral-storage) limit`, "must be less than or equal to $1 limit"),
	front.Say(`must be no more than (63|253) (characters|bytes)$`, "must be no more than $1 $2"),
	front.Say(`RFC 1123 (label|subdomain)`, "must be an RFC 1123 $1"),
}

// invalidFields names the first few fields that failed validation, and not their values.
func invalidFields(causes []metav1.StatusCause) string {
	var found []string
	for _, cause := range causes {
		path := knownPath(cause.Field)
		if path == "" || len(found) == maxFields {
			continue
		}
		complaint, ok := complaints[cause.Type]
		if !ok {
			if complaint = rules.Gist(cause.Message); complaint == "" {
				complaint = "is invalid"
			}
		}
		found = append(found, path+" "+complaint)
	}
	return strings.Join(found, "; ")
}

var pathStep = regexp.MustCompile(`^\.?(\w+)(?:\[\d{1,3}\])?`)

// knownPath returns a path as far as it is made of the API's own field names. A map's key is not one.
func knownPath(path string) string {
	end := 0
	for {
		step := pathStep.FindStringSubmatch(path[end:])
		if step == nil || !fieldNames()[step[1]] {
			return path[:end]
		}
		end += len(step[0])
	}
}

// fieldNames are those of a Job, and so of a pod too.
var fieldNames = sync.OnceValue(func() map[string]bool {
	names, seen := map[string]bool{}, map[reflect.Type]bool{}
	var walk func(reflect.Type)
	walk = func(t reflect.Type) {
		switch kind := t.Kind(); {
		case kind == reflect.Pointer, kind == reflect.Slice:
			walk(t.Elem())
		case kind == reflect.Struct && !seen[t]:
			seen[t] = true
			for field := range t.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				names[name] = true
				walk(field.Type)
			}
		}
	}
	walk(reflect.TypeFor[batchv1.Job]())
	return names
})
