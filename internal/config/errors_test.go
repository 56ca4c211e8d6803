package config

import (
	"fmt"
	"strings"
	"testing"
)

const wantGlob = `a glob on NAMESPACE/VALUE such as "batch/etl-*" or "*/etl", or "*" for all`

func TestBadValues(t *testing.T) {
	for _, tc := range []struct {
		keys, want string
		values     []string
	}{
		{"mode", `"enforce" or "observe"`, []string{`"enforced"`, `""`, `true`}},
		{"tracing.endpoint tracing.ui_url", `an http or https URL without a user or a query, such as "http://jaeger:4318", or ""`,
			[]string{`"jaeger:4318"`, `"grpc://jaeger:4317"`, `"http://"`, `"http://me:secret@jaeger"`, `"http://jaeger/?a=b"`, `"http://jaeger:0"`, `4318`}},
		{"limiter.rate", `creates a second as a number above 0, or a string such as "600/m" (/s, /m or /h)`,
			[]string{`0`, `-1.5`, `nan`, `inf`, `true`, `"ten"`, `"0/s"`, `"5/month"`, `"5/0s"`, `"1.000"`, `"/m"`, `"nan/s"`, `"inf/h"`, `"5e-324/h"`, `"1,5/s"`}},
		{"limiter.burst", "a whole number of 1 or more", []string{`0`, `1.5`, `"1.5"`, `1.000`, `"1,000"`, `9223372036854775808`, `2024-01-02`}},
		{"limiter.max_queue limiter.max_starting limiter.max_live breaker.budget", "a whole number of 0 or more", []string{`-1`, `false`}},
		{"breaker.failures", "a whole number from 1 to 10000", []string{`0`, `10001`}},
		{"breaker.failure_ratio", "a number from 0 to 1", []string{`-0.1`, `1.01`, `50`, `nan`, `"150%"`, `"%"`}},
		{"breaker.window breaker.cooldown breaker.max_cooldown breaker.start_timeout dedupe.ttl",
			`a duration above 0, such as "30s" or "2m"`, []string{`60`, `"60"`, `"0s"`, `"-1s"`, `"1 month"`, `"1,5s"`, `"5 min 3"`, `"PT"`, `"99999 weeks"`, `"9999999h"`}},
		{"limiter.max_wait breaker.stable_after", `a duration of 0 or more, such as "0s" or "30s"`, []string{`1`, `1.5`, `""`, `"-1ns"`}},
		{"breaker.hold dedupe.enabled", "true or false", []string{`"maybe"`, `1`}},
		{"kubernetes.listen admin.listen", `"HOST:PORT" with a port from 0 to 65535, such as "127.0.0.1:7470"`,
			[]string{`7470`, `""`, `"7470"`, `"localhost"`, `":65536"`, `":-1"`, `":http"`, `"::1:80"`, `"http://localhost:80"`, `"127.0.0.256:80"`, `"a b:80"`}},
		{"kubernetes.kubeconfig kubernetes.tls_cert kubernetes.tls_key", "a path in quotes, without control characters", []string{`1`, `"C:\temp"`}},
		{"kubernetes.workload_labels", `an array in [brackets], each item a label key such as "app" or "example.com/job"`, []string{`"app"`}},
		{"yarn.token_file", "a path in quotes, without control characters", []string{`1`}},
		{"yarn.node_failures", "a whole number of 1 or more", []string{`0`}},
		{"yarn.blacklist_for", `a duration above 0, such as "30s" or "2m"`, []string{`"0s"`}},
		{"yarn.max_blacklisted", "a number from 0 to 1", []string{`25`}},
		{"yarn.on_budget", `"block" or "fail"`, []string{`true`, `"restart"`}},
		{"yarn.on_unreplaced", `"report" or "restart"`, []string{`"Retry"`}},
		{"yarn.max_attempts", "a whole number from 1 to 2147483647", []string{`0`}},
		{"policy", "[[policy]], in double brackets", []string{`1`}},
		{"limiter", "a table such as [limiter]", []string{`10`}},
	} {
		for key := range strings.FieldsSeq(tc.keys) {
			for _, value := range tc.values {
				t.Run(key+"="+value, func(t *testing.T) {
					wantErrors(t, key+" = "+value, fmt.Sprintf("f.toml:1: %s: got %s, want %s", key, value, tc.want))
				})
			}
		}
	}
}

func TestBadGlobs(t *testing.T) {
	for _, pattern := range []string{"", "etl-*", "**", "batch/", "/etl", "a/b/c", "a/[b", "a/[b-]", "a/[!b]", "Batch/*", "batch/{a,b}", "batch/* ", "^a/b$"} {
		wantErrors(t, fmt.Sprintf("[[policy]]\nworkload = %q", pattern),
			fmt.Sprintf("f.toml:2: policy.workload: got %q, want %s", pattern, wantGlob))
	}
}

func TestOneMistakeGivesOneMessage(t *testing.T) {
	const policy = "\n[[policy]]\nworkload = '*'\n"
	for _, tc := range []struct{ name, file, want string }{
		{"typo", "[limiter]\nbrust = 1", "2: limiter.brust: unknown key, did you mean burst?"},
		{"dash", "limiter.max-wait = '1s'", "1: limiter.max-wait: unknown key, did you mean max_wait?"},
		{"case", "[limiter]\nRate = 1", "2: limiter.Rate: unknown key, did you mean rate? Keys are case-sensitive"},
		{"unknown table", "[braker]\nfailures = 1\nbudget = 1", "1: braker: unknown key, did you mean breaker?"},
		{"wrong table", "[limiter]\nbudget = 1", "2: limiter.budget: unknown key, did you mean breaker.budget? It belongs in another table"},
		{"no table", "listen = ':1'", "1: listen: unknown key, did you mean kubernetes.listen or mesos.listen or admin.listen? It belongs in another table"},
		{"nothing near", "dedupe.size = 1", "1: dedupe.size: unknown key, want one of enabled, ttl"},
		{"quoted dot", `"limiter.rate" = 1`, `1: "limiter.rate": unknown key, want one of mode, kubernetes, yarn, mesos, admin, tracing, state, spark, fleet, limiter, breaker, dedupe, policy`},
		{"long key", "admin." + strings.Repeat("k", 999) + " = 1", `1: admin."` + strings.Repeat("k", 80) + `...": unknown key, want one of listen, token_file`},
		{"process key in a policy", policy + "admin.listen = ':1'", "4: policy.admin: unknown key, want one of workload, limiter, breaker, dedupe"},
		{"no workload", policy + "[[policy]]\nbreaker.budget = 1", "4: policy.workload: missing, want " + wantGlob},
		{"single brackets", "[policy]\nworkload = '*'", "1: policy: got a table, want [[policy]], in double brackets"},
		{"double brackets", "[[limiter]]\nrate = 1", "1: limiter: got an array, want a table such as [limiter]"},
		{"policy item", "policy = ['a/b']", `1: policy: got "a/b", want a table`},
		{"label", "kubernetes.workload_labels = [\n'app',\n# note\n'app=web',\n]",
			`4: kubernetes.workload_labels: got "app=web", want a label key such as "app" or "example.com/job"`},

		{"cert alone", "[kubernetes]\ntls_cert = 'c'\ntls_key = ''", "2: kubernetes.tls_cert: set without tls_key, want both or neither"},
		{"key alone", "kubernetes.tls_key = 'k'", "1: kubernetes.tls_key: set without tls_cert, want both or neither"},
		{"cert with a bad key", "[kubernetes]\ntls_cert = 'c'\ntls_key = 1", "3: kubernetes.tls_key: got 1, want a path in quotes, without control characters"},
		{"same port", "kubernetes.listen = ':80'\nadmin.listen = 'localhost:080'", "2: admin.listen: port 80 is taken by kubernetes.listen, want a port for each"},
		{"the other's default port", "kubernetes.listen = ':7471'", "1: kubernetes.listen: port 7471 is taken by admin.listen, want a port for each"},
		{"cool-downs crossed", "[breaker]\ncooldown = '20s'\nmax_cooldown = '5s'" + policy,
			`3: breaker.max_cooldown: got "5s", want at least cooldown ("20s" on line 2)`},
		{"policy above the limit", "breaker.max_cooldown = '1m'" + policy + "breaker.cooldown = '2m'",
			`4: policy.breaker.cooldown: got "2m", want at most max_cooldown ("1m" on line 1)`},
		{"policy below the cool-down", "breaker.cooldown = '10s'" + policy + "breaker.max_cooldown = '2s'",
			`4: policy.breaker.max_cooldown: got "2s", want at least cooldown ("10s" on line 1)`},
		{"bad limit", "[breaker]\ncooldown = '2m'\nmax_cooldown = 300", `3: breaker.max_cooldown: got 300, want a duration above 0, such as "30s" or "2m"`},

		{"no quotes", "[breaker]\nwindow = 1m # note", "2: breaker.window: 1m is not a TOML value, want a string or duration in quotes, a number, true or false"},
		{"curly quotes", "mode = “enforce”", "1: not valid TOML: unexpected character U+201C '“'"},
		{"open header", "\n[limiter\nrate = 1", "2: not valid TOML: expected ']' to close table name"},
		{"not UTF-8", "\nmode = 1 # caf\xe9", "2: not valid TOML: invalid UTF-8 character in comment"},
		{"repeated key", "[limiter]\nrate = 1\nrate = 2", "3: not valid TOML: key rate is already defined"},
		{"repeated table", "[limiter]\nrate = 1\n[limiter]\nburst = 2", "3: not valid TOML: table limiter already exists"},
		{"repeated inline key", "\nlimiter = { rate = 1, rate = 2 }", "2: not valid TOML: key rate is already defined"},
	} {
		t.Run(tc.name, func(t *testing.T) { wantErrors(t, tc.file, "f.toml:"+tc.want) })
	}
}

func TestAllErrorsComeInLineOrder(t *testing.T) {
	wantErrors(t, `[[policy]]
limiter.burst = 0
[kubernetes]
tls_key = "k"
[policy.dedupe]
enabled = "never"
[admin]
port = 1
[kubernetes]
`,
		"f.toml:1: policy.workload: missing, want "+wantGlob,
		"f.toml:2: policy.limiter.burst: got 0, want a whole number of 1 or more",
		"f.toml:4: kubernetes.tls_key: set without tls_cert, want both or neither",
		`f.toml:6: policy.dedupe.enabled: got "never", want true or false`,
		"f.toml:8: admin.port: unknown key, want one of listen, token_file",
		"f.toml:9: not valid TOML: table kubernetes already exists",
	)
}

func TestAbsurdFiles(t *testing.T) {
	const tooDeep = "1: nested too deeply, want 16 levels at most"
	var manyKeys strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&manyKeys, "k%d=1\n", i)
	}
	for _, tc := range []struct{ name, file, want string }{
		{"arrays", "a = " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), tooDeep},
		{"inline tables", "a = " + strings.Repeat("{a=", 5000) + "1" + strings.Repeat("}", 5000), tooDeep},
		{"dotted key", strings.Repeat("a.", 100_000) + "a = 1", tooDeep},
		{"header", "[" + strings.Repeat("a.", 100_000) + "a]", tooDeep},
		{"open brackets", "a = " + strings.Repeat("[", 1_000_000), "1: not valid TOML: arrays and inline tables are nested more than the maximum of 10000 levels deep"},
		{"many keys", manyKeys.String(), "10001: too many keys and values, want 10000 at most"},
	} {
		t.Run(tc.name, func(t *testing.T) { wantErrors(t, tc.file, "f.toml:"+tc.want) })
	}
}
