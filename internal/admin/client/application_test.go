package client

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheMastersNodeIsThatOfTheLiveAttempt(t *testing.T) {
	const failed = "appattempt_1_0001_000001\t FAILED\tcontainer_e01_1_0001_01_000001\thttp://rm/\n"
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	script := "#!/bin/sh\n" + `case $3 in
		application_1_0001) echo "$ATTEMPTS" ;;
		container_e01_1_0001_02_000001) printf 'Container Report : \n\tHost : node-2:45454\n\tNodeHttpAddress : http://web:8042\n' ;;
		*) exit 255 ;;
		esac`
	if err := os.WriteFile(filepath.Join(dir, "yarn"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ id, attempts, want string }{
		{"application_1_0001", failed + "appattempt_1_0001_000002\t RUNNING\tcontainer_e01_1_0001_02_000001\thttp://rm/", "node-2"},
		{"application_1_0001", failed, "has no running master"},
		{"application_1_0002", "", "which --node names: `yarn applicationattempt -list application_1_0002`: exit status 255"},
	} {
		t.Setenv("ATTEMPTS", test.attempts)
		got, err := masterNode(t.Context(), test.id)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
