package rmproxy

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

var binary, plainBinary suite.Shared[string]

// Binary builds the command once, with the race detector if the tests have it.
func Binary(tb testing.TB) string {
	tb.Helper()
	info, ok := debug.ReadBuildInfo()
	if !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return PlainBinary(tb)
	}
	return binary.Get(tb, func() (string, error) { return build("-race") })
}

// PlainBinary never has the race detector, which takes many times the memory.
func PlainBinary(tb testing.TB) string {
	tb.Helper()
	return plainBinary.Get(tb, func() (string, error) { return build() })
}

func build(flags ...string) (string, error) {
	dir, err := suite.Dir("bin")
	if err != nil {
		return "", err
	}
	return process.Build(dir, "cmd/rmproxy", nil, flags...)
}
