//go:build linux

package yarn

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

const goodConfig = "yarn.scheduler = [{ upstream = '127.0.0.1:1' }]\n"

// killer stands in for a master. It fails if its proxy is where a NodeManager would count it, or does not come back.
const killer = `#!/usr/bin/env bash
	[[ $(<log) =~ \"pid\":([0-9]+) ]] && proxy=${BASH_REMATCH[1]} || exit 4
	[ "$(cut -d' ' -f6 /proc/$proxy/stat)" != "$(cut -d' ' -f6 /proc/$$/stat)" ] || exit 5
	kill -KILL $proxy
	for ((i = 0; i < 600; i++)); do
		[[ $(<log) == *"started again"*"\"address\":\"$RMPROXY_YARN_SCHEDULER_1\""* ]] && echo "in another session, and back" && exit
		sleep 0.1
	done
	exit 6`

func TestMain(m *testing.M) { os.Exit(suite.Main(m)) }

// shell runs a script in dir.
func shell(t *testing.T, dir, script string) (output string, code int) {
	t.Helper()
	pack, err := filepath.Abs("pack.sh")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "PACK=" + pack, "BINARY=" + rmproxy.Binary(t), "GOOD=" + goodConfig, "KILLER=" + killer, "GORACE=atexit_sleep_ms=0"}
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}

func TestPackRefusesAFileThatCannotWork(t *testing.T) {
	for config, want := range map[string]string{
		"${GOOD}limiter.burst = 0": "rmproxy.toml:2: limiter.burst",
		"limiter.burst = 1":        "want a yarn.scheduler listener",
		"${GOOD}[kubernetes]":      "remove the [kubernetes] table",
	} {
		dir := t.TempDir()
		output, code := shell(t, dir, `echo "`+config+`" >rmproxy.toml; "$PACK" rmproxy.toml "$BINARY"`)
		if _, err := os.Stat(filepath.Join(dir, "rmproxy.tgz")); code != 1 || err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: want code 1, no archive and %q; got %d and:\n%s", config, want, code, output)
		}
	}
}

func TestWrapper(t *testing.T) {
	// The directory is laid out as a container's, and the JDK only tells what it was given.
	dir := filepath.Join(t.TempDir(), "with space")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	output, code := shell(t, dir, `
		echo "${GOOD}admin.listen = '127.0.0.1:0'" >rmproxy.toml
		"$PACK" rmproxy.toml "$BINARY"
		mkdir -p archive jdk/bin killer/bin tools
		tar -xzf rmproxy.tgz -C archive
		printf '%s\n' '#!/bin/sh' 'echo "${JAVA_HOME##*/} [$1] [$2] ${RMPROXY_YARN_SCHEDULER_1%:*}"; exit 3' >jdk/bin/java
		echo "$KILLER" >killer/bin/java
		chmod +x jdk/bin/java killer/bin/java
		for tool in bash cut dirname readlink setsid sleep uname; do ln -s "$(command -v $tool)" tools; done`)
	if code != 0 || output != "wrote rmproxy.tgz\n" {
		t.Fatalf("code %d:\n%s", code, output)
	}

	const ran = "jdk [--config] [a b] 127.0.0.1\n"
	const hooked = "export JAVA_HOME=jdk BASH_ENV=./archive/bin/hook.bash RMPROXY_YARN_SCHEDULER_1=rm:8030; "
	for _, tc := range []struct {
		before string
		code   int
		want   string
	}{
		{"export RMPROXY_JAVA_HOME=jdk", 3, ran},
		{"PATH=$PATH:$PWD/jdk/bin", 3, ran},
		{":", 1, "there is no java on the PATH: set RMPROXY_JAVA_HOME"},
		{"export RMPROXY_JAVA_HOME=missing", 1, "there is no program missing/bin/java"},
		{"export RMPROXY_JAVA_HOME=archive", 1, "is this wrapper"},
		{"PATH=$PATH:$PWD/archive/bin", 1, "is this wrapper"},
		{hooked + `exec bash -c "A=b $JAVA_HOME/bin/java --config 'a b' 2>&1"`, 3, ran},
		{hooked + `exec bash -c "$JAVA_HOME/bin/java \"it's\" '\$(x) &'"`, 3, "jdk [it's] [$(x) &] 127.0.0.1\n"},
		{hooked + `exec bash -c "echo no java"`, 0, "the job runs unguarded"},
		// The master kills its proxy, and waits for the next to listen where that one did.
		// Descriptor 3 keeps the output open until the last proxy has ended.
		{`export RMPROXY_JAVA_HOME=killer; exec 3>&2 2>log`, 0, "in another session, and back"},
		{`export RMPROXY_JAVA_HOME=jdk; printf '\177ELF\0' >archive/bin/rmproxy`, 1, "pack it again with the right GOARCH"},
		{hooked + `exec bash -c "$JAVA_HOME/bin/java 1 2"`, 3, "jdk [1] [2] rm\n"},
	} {
		output, code := shell(t, dir, "rm -f rmproxy-*; export JAVA_HOME=./archive PATH=\"$PWD/tools\"; "+tc.before+"; $JAVA_HOME/bin/java --config 'a b'")
		if code != tc.code || !strings.Contains(output, tc.want) {
			t.Errorf("%s: want code %d and %q, got %d and:\n%s", tc.before, tc.code, tc.want, code, output)
		}
	}
}
