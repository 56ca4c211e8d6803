# The simulation of faults, which docs/testing.md describes. The Makefile includes this.

FAULTS ?= 1000000
FRONT ?=
SEED ?= 1
TRACE ?= false

.PHONY: simulate simulate-bugs

simulate:
	@go run ./test/simulation/run -front=$(FRONT) -faults $(FAULTS) -- -seed $(SEED) -trace=$(TRACE)

simulate-bugs:
	@go run ./test/simulation/run -front=$(FRONT) bugs
