// Run builds the simulation on a runtime that repeats itself, and runs it with the flags after "--". With
// "bugs [WORDS]" it plants each bug in turn, and fails unless the right check catches it.
// Start it in the module's root.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const exitPanic = 2

func main() {
	flag.Parse()
	if err := run(context.Background(), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "simulate:", err)
		os.Exit(1)
	}
}

// A front has its share of the faults, in percent.
type front struct {
	name, dir, test string
	share           int
}

func (f front) shareOf(faults int) int { return (faults*f.share + 99) / 100 }

var (
	kubernetes = front{"kubernetes", "./test/simulation", "TestSimulation", 90}
	yarn       = front{"yarn", "./test/simulation/fronts", "TestYARN", 5}
	mesos      = front{"mesos", "./test/simulation/fronts", "TestMesos", 5}
	fronts     = []front{kubernetes, yarn, mesos}
)

var (
	only   = flag.String("front", "", "kubernetes, yarn or mesos; by default they share the faults")
	faults = flag.Int("faults", 1_000_000, "run whole episodes until this many faults have hit")
)

func run(ctx context.Context, args []string) error {
	chosen := slices.DeleteFunc(slices.Clone(fronts), func(f front) bool { return *only != "" && f.name != *only })
	if len(chosen) == 0 {
		return fmt.Errorf("there is no front %q: want kubernetes, yarn or mesos", *only)
	}
	dir, err := os.MkdirTemp("", "rmproxy-simulate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if len(args) > 0 && args[0] == "bugs" {
		return plantEach(ctx, dir, chosen, strings.Join(args[1:], " "))
	}
	var errs []error
	for _, f := range chosen {
		n := *faults
		if *only == "" {
			n = f.shareOf(n)
		}
		errs = append(errs, f.simulate(ctx, dir, append(args, "-faults", strconv.Itoa(n))))
	}
	return errors.Join(errs...)
}

func (f front) simulate(ctx context.Context, dir string, args []string) error {
	simulation, err := f.build(ctx, dir, nil, args...)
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
		return fmt.Errorf("it has panicked\n  replay: make simulate FRONT=%s SEED=%s FAULTS=1 TRACE=true", f.name, seed)
	}
	return err
}

// build returns the command that runs the simulation, with these edits to the product.
func (f front) build(ctx context.Context, dir string, edits []edit, args ...string) (*exec.Cmd, error) {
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
	binary := filepath.Join(dir, path.Base(f.dir)+".test")
	if out, err := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-tags=grpcnotrace", "-overlay", overlay, "-o", binary, f.dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building: %w\n%s", err, out)
	}
	simulation := exec.CommandContext(ctx, binary, append([]string{"-test.run=^" + f.test + "$", "-test.v", "-seeded"}, args...)...)
	simulation.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=off", "GOMEMLIMIT=off", "GODEBUG=randseednop=0")
	return simulation, nil
}
