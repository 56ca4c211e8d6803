// Package jvm compiles and starts the Java side of the tests.
package jvm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Runtime is a JDK with one directory of jars.
type Runtime struct {
	bin  string
	jars string
}

// With returns the runtime for a component that is a directory of jars.
func With(tb testing.TB, jars component.Component) Runtime {
	tb.Helper()
	return Runtime{jars: jars.Path(tb), bin: component.Java.Path(tb)}
}

// And returns the runtime with a second directory of jars.
func (r Runtime) And(tb testing.TB, jars component.Component) Runtime {
	tb.Helper()
	r.jars = filepath.Join(r.jars, "*") + string(os.PathListSeparator) + jars.Path(tb)
	return r
}

// Command begins a command line whose temporary files go to dir. The caller
// appends options and a main class.
func (r Runtime) Command(dir string, extraJars ...string) []string {
	classPath := append([]string{filepath.Join(r.jars, "*")}, extraJars...)
	return []string{
		filepath.Join(r.bin, "java"),
		// These JVMs are many and short-lived, so a cheap start beats peak speed.
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + dir, "-Duser.home=" + dir,
		"-cp", strings.Join(classPath, string(os.PathListSeparator)),
	}
}

// Compile builds one class into a jar that lasts as long as the suite.
func (r Runtime) Compile(class, source string) (string, error) {
	dir, err := suite.Dir(class)
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, class+".java"), []byte(source), 0o600); err != nil {
		return "", err
	}
	jar := filepath.Join(dir, class+".jar")
	for _, args := range [][]string{
		{filepath.Join(r.bin, "javac"), "-proc:none", "-cp", filepath.Join(r.jars, "*"), "-d", "classes", class + ".java"},
		{filepath.Join(r.bin, "jar"), "--create", "--file", jar, "-C", "classes", "."},
	} {
		if _, err := process.Run(process.Spec{Name: filepath.Base(args[0]), Dir: dir, Args: args}, 2*time.Minute); err != nil {
			return "", err
		}
	}
	return jar, nil
}

// Opens returns the options that open these java.base packages to reflection.
func Opens(packages ...string) []string {
	options := make([]string, len(packages))
	for i, name := range packages {
		options[i] = "--add-opens=java.base/" + name + "=ALL-UNNAMED"
	}
	return options
}
