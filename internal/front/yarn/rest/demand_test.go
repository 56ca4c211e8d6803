package rest

import (
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

type demandCase struct {
	kind              routeKind
	contentType, body string
	wantWorkload      string
}

var demandCases = map[string]demandCase{
	"JSON": {submitApplication, jsonType, etl(1), "yarn/etl"},
	"lone entries": {
		submitApplication, jsonType,
		`{"application-name":"a b/é","am-container-spec":{"environment":{"entry":{"value":12345678}},
		"credentials":{"secrets":{"entry":{"value":"open-sesame"}},"tokens":{"entry":[{"value":true}]}}}} and more`,
		"yarn/a_b__",
	},
	"XML": {
		submitApplication, "application/xml; charset=ISO-8859-1",
		`<?xml version="1.0" encoding="ISO-8859-1"?><application-submission-context><application-name>a&amp;b</application-name>
		<am-container-spec><environment><entry><key>K</key><value>open-sesame</value></entry></environment></am-container-spec>
		</application-submission-context>`,
		"yarn/a_b",
	},
	"a service": {
		createService, jsonType,
		`{"name":"web","configuration":{"env":{"A":"open-ses","B":"open-sesame"}},"components":[{"configuration":{"env":{"C":12345678}}}]}`,
		"yarn/web",
	},
	"a long name":    {createService, jsonType, `{"name":"` + strings.Repeat("n", 999) + `","components":1}`, "yarn/" + strings.Repeat("n", 128)},
	"an odd shape":   {submitApplication, jsonType, `{"am-container-spec":{"environment":[1]},"application-name":"etl"}`, "yarn/etl"},
	"a broken body":  {submitApplication, jsonType, `{"application-name":`, "yarn/-"},
	"no body at all": {submitApplication, xmlType, "", "yarn/-"},
}

func (c demandCase) read() demand {
	d, _ := demandOf(route{kind: c.kind}, http.Header{"Content-Type": {c.contentType}}, []byte(c.body))
	return d
}

func TestReadingADemand(t *testing.T) {
	for name, c := range demandCases {
		if got := c.read().workload(); got != c.wantWorkload {
			t.Errorf("%s: got %s, want %s", name, got, c.wantWorkload)
		}
	}
}

func TestDeepAndWideBodiesCostLittle(t *testing.T) {
	const n = 1 << 20
	for name, c := range map[string]demandCase{
		"deep XML":        {kind: submitApplication, contentType: xmlType, body: strings.Repeat("<a>", n)},
		"deep JSON":       {kind: submitApplication, body: `{"a":` + strings.Repeat("[", 3*n)},
		"many components": {kind: createService, body: `{"components":[` + strings.Repeat("{},", n) + "{}]}"},
		"many entries":    {kind: submitApplication, body: `{"am-container-spec":{"environment":{"entry":[` + strings.Repeat("{},", n) + "{}]}}}"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		workload := c.read().workload()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; workload != "yarn/-" || used > 8*uint64(len(c.body)) {
			t.Errorf("%s: %d bytes gave %s and took %d", name, len(c.body), workload, used)
		}
	}
}

func FuzzDemand(f *testing.F) {
	for _, c := range demandCases {
		f.Add(uint8(c.kind), c.contentType, c.body)
	}
	fit := regexp.MustCompile(`^yarn/[A-Za-z0-9._-]{1,128}$`)
	f.Fuzz(func(t *testing.T, kind uint8, contentType, body string) {
		d := demandCase{kind: routeKind(kind) % (updateComponent + 1), contentType: contentType, body: body}.read()
		if !fit.MatchString(d.workload()) || strings.ContainsAny(d.id, "/?%") {
			t.Errorf("the workload is %q and the id %q", d.workload(), d.id)
		}
	})
}
