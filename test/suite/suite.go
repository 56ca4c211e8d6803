// Package suite owns what outlives a single test: a scratch directory and the
// servers that tests share. It also writes the tests' files.
package suite

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
)

var (
	root string

	mu       sync.Mutex
	cleanups []func()
)

// Main runs the tests, cleans up and returns the exit code. Call it from TestMain.
func Main(m *testing.M) int {
	var err error
	if root, err = os.MkdirTemp("", "rmproxy-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(root)

	code := m.Run()

	mu.Lock()
	defer mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	return code
}

// Dir makes a directory that lasts until the last test has ended.
func Dir(name string) (string, error) {
	if root == "" {
		return "", errors.New("TestMain must call suite.Main")
	}
	return os.MkdirTemp(root, name+"-")
}

// Cleanup registers f to run after the last test, latest first.
func Cleanup(f func()) {
	mu.Lock()
	defer mu.Unlock()
	cleanups = append(cleanups, f)
}
