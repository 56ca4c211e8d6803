package process

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Build compiles one of this module's commands into dir, and returns the program's path.
func Build(dir, command string, env []string, flags ...string) (string, error) {
	inModule, err := os.Getwd()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(command))
	args := slices.Concat([]string{"go", "build", "-C", inModule, "-o", path}, flags, []string{"github.com/rmproxy/rmproxy/" + command})
	_, err = Run(Spec{Name: "go-build", Dir: dir, Env: append(os.Environ(), env...), Args: args}, 20*time.Minute)
	return path, err
}
