package process

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Build compiles one of this module's commands into dir, and returns the program's path.
func Build(dir, command string, env []string, flags ...string) (string, error) {
	return BuildPackage(dir, "github.com/rmproxy/rmproxy/"+command, env, flags...)
}

// BuildPackage is Build for a command of any module that this one requires.
func BuildPackage(dir, command string, env []string, flags ...string) (string, error) {
	inModule, err := os.Getwd()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(command))
	args := slices.Concat([]string{"go", "build", "-C", inModule, "-o", path}, flags, []string{command})
	_, err = Run(Spec{Name: "go-build", Dir: dir, Env: append(os.Environ(), env...), Args: args}, 20*time.Minute)
	return path, err
}
