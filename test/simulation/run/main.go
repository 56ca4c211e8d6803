// Run builds the simulation on a runtime that repeats itself, and runs it with the given flags. With
// "bugs [WORDS]" it plants each bug in turn, and fails unless the right check catches it.
// Start it in the module's root.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const exitPanic = 2

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "simulate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	dir, err := os.MkdirTemp("", "rmproxy-simulate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if len(args) > 0 && args[0] == "bugs" {
		return plantEach(ctx, dir, strings.Join(args[1:], " "))
	}
	simulation, err := build(ctx, dir, nil, args...)
	if err != nil {
		return err
	}
	simulation.Stderr = os.Stderr
	out, err := simulation.StdoutPipe()
	if err != nil {
		return err
	}
	if err := simulation.Start(); err != nil {
		return err
	}
	var seed string // of the episode under way
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if next, begins := strings.CutPrefix(lines.Text(), "seed "); begins {
			seed = next
		} else {
			fmt.Println(lines.Text())
		}
	}
	err = simulation.Wait()
	state := simulation.ProcessState
	if fmt.Println("processor time:", (state.UserTime() + state.SystemTime()).Round(time.Second)); state.ExitCode() == exitPanic {
		return fmt.Errorf("it has panicked\n  replay: make simulate SEED=%s FAULTS=1 TRACE=true", seed)
	}
	return err
}

// build returns the command that runs the simulation, with these edits to the product.
func build(ctx context.Context, dir string, edits []edit, args ...string) (*exec.Cmd, error) {
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env GOROOT: %w", err)
	}
	module, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	texts, runtimeErr := edited(strings.TrimSpace(string(goroot)), seededRuntime)
	planted, err := edited(module, edits)
	if err := errors.Join(runtimeErr, err); err != nil {
		return nil, err
	}
	maps.Copy(texts, planted)
	overlay, err := writeOverlay(dir, texts)
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(dir, "simulation.test")
	if out, err := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-tags=grpcnotrace", "-overlay", overlay, "-o", binary, "./test/simulation").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building: %w\n%s", err, out)
	}
	simulation := exec.CommandContext(ctx, binary, append([]string{"-test.run=^TestSimulation$", "-test.v", "-seeded"}, args...)...)
	simulation.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=off", "GOMEMLIMIT=off")
	return simulation, nil
}
