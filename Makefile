# docs/testing.md and docs/install.md describe these targets.

FLINK_VERSION ?= 1.20.1
SPARK_VERSION ?= 3.5.5
SPARK4_VERSION ?= 4.2.1
CHROMIUM ?= chromium
RUN ?= .
ARCHS ?= amd64 arm64
IMAGE ?= rmproxy:$(shell sed -n 's/^appVersion: //p' deploy/helm/rmproxy/Chart.yaml)
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rmproxy

# Each directory is named PACKAGE-VERSION, so a new pin installs afresh.
LINT      := $(abspath $(CACHE))/golangci-lint-2.12.2
ETCD      := $(abspath $(CACHE))/etcd-3.4.16
APISERVER := $(abspath $(CACHE))/kubernetes-server-1.34.3
KUBECTL   := $(abspath $(CACHE))/kubernetes-client-1.34.3
JAVA      := $(abspath $(CACHE))/openjdk-17.0.18
FLINK     := $(abspath $(CACHE))/apache-flink-libraries-$(FLINK_VERSION)
SPARK     := $(abspath $(CACHE))/pyspark-$(SPARK_VERSION)
SPARK4    := $(abspath $(CACHE))/pypi-pyspark-$(SPARK4_VERSION)
PYTHON    := $(abspath $(CACHE))/python-3.12.15
MAVEN     := $(abspath $(CACHE))/maven-3.9.9
PROM      := $(abspath $(CACHE))/prometheus-2.34.0
HELM      := $(abspath $(CACHE))/kubernetes-helm-3.19.0
VALKEY    := $(abspath $(CACHE))/valkey-server-9.1.0
# conda-forge's Jaeger cannot take OTLP, so it is built from a module of its own.
JAEGER    := $(abspath $(CACHE))/jaeger-$(firstword $(shell cksum <tools/jaeger/go.mod))
# Hadoop's pins are in its POM, so the directory is named after that.
HADOOP    := $(abspath $(CACHE))/hadoop-$(firstword $(shell cksum <test/yarn/pom.xml))

DOWNLOADS := $(addsuffix /.installed,$(ETCD) $(APISERVER) $(KUBECTL) $(JAVA) $(FLINK) $(SPARK) $(SPARK4) $(HADOOP) $(PROM) $(HELM) $(VALKEY))

# Each of these adds to MANAGER_ENV, and to DOWNLOADS or, if no short test needs it, to LONG_DOWNLOADS.
.DEFAULT_GOAL := build
include $(wildcard test/*/install.mk)

# The end-to-end tests spend most of their time waiting, so far more of them
# run at once than there are cores.
E2E = $(MANAGER_ENV) \
	RMPROXY_TEST_ETCD=$(ETCD) \
	RMPROXY_TEST_KUBE_APISERVER=$(APISERVER) \
	RMPROXY_TEST_KUBECTL=$(KUBECTL) \
	RMPROXY_TEST_CHROMIUM="$$(command -v $(CHROMIUM))" \
	RMPROXY_TEST_JAVA=$(JAVA) \
	RMPROXY_TEST_FLINK=$(FLINK) \
	RMPROXY_TEST_SPARK=$(SPARK) \
	RMPROXY_TEST_SPARK4=$(SPARK4) \
	RMPROXY_TEST_HADOOP=$(HADOOP) \
	RMPROXY_TEST_PROMETHEUS=$(PROM) \
	RMPROXY_TEST_JAEGER=$(JAEGER) \
	RMPROXY_TEST_HELM=$(HELM) \
	RMPROXY_TEST_VALKEY=$(VALKEY) \
	go test -race -vet=off -count=1 -v -parallel 14 $(SHORT) -timeout $(if $(RMPROXY_FAULTS_FOR),0,3h) -run '$(RUN)' ./test/e2e

BINARIES = $(ARCHS:%=bin/linux-%/rmproxy)
RELEASE  = go run -C tools/release . -out '$(CURDIR)/dist' $(BINARIES:%=-binary '$(CURDIR)/%')
# What an archive holds beside the binary.
DIST_FILES = README.md CHANGELOG.md config.example.toml docs deploy/helm deploy/prometheus deploy/grafana deploy/roles deploy/yarn/pack.sh

.PHONY: build dist image push test-release test checks lint unit downloads e2e clean $(BINARIES)

# Compilers and linters spend a good part of their time on garbage.
lint unit $(JAEGER)/.installed: export GOGC = 400
lint unit $(JAEGER)/.installed: export GOMEMLIMIT = 3GiB

# Without the tag, gRPC's debug pages keep megabytes of dead code from being dropped.
build:
	go build -tags grpcnotrace -o bin/rmproxy ./cmd/rmproxy

dist: $(BINARIES)
	$(RELEASE) -root '$(CURDIR)' archives $(DIST_FILES)

image: $(BINARIES)
	$(RELEASE) image '$(IMAGE)'

push: $(BINARIES)
	$(RELEASE) push '$(IMAGE)'

# The developer's own settings must not reach a release.
$(BINARIES): bin/linux-%/rmproxy:
	CGO_ENABLED=0 GOOS=linux GOARCH=$* GOAMD64=v1 GOARM64=v8.0 GOWORK=off GOFLAGS=-mod=readonly \
		go build -tags grpcnotrace -trimpath -buildvcs=true -ldflags='-s -w' -o $@ ./cmd/rmproxy

# Not a part of test: it compiles everything once more for each architecture.
test-release: dist image
	RMPROXY_TEST_DIST='$(CURDIR)/dist' go test -C tools/release -count=1 -v .

# The timed end-to-end tests come last, and have the processor to themselves.
test: $(LINT)/.installed
	$(MAKE) -j3 checks $(JAEGER)/.installed downloads
	$(MAKE) e2e SHORT=-short

checks: lint
	$(MAKE) unit

# With -race, the linters compile nothing that the tests would not.
lint: $(LINT)/.installed
	go vet -race ./...
	GOFLAGS=-race $(LINT)/bin/golangci-lint run
	cd tools/release && GOFLAGS=-race $(LINT)/bin/golangci-lint run

# The fake clock's timers share one context of the race detector, which two processors can
# corrupt: golang/go#78156.
unit:
	go test -race -vet=off -cpu 1 -timeout 20m $$(go list ./... | grep -v /test/e2e)
	go test -C tools/release -race -vet=off .

downloads: $(DOWNLOADS)
	@scripts/install-chromium.sh $(CHROMIUM)

e2e: downloads $(JAEGER)/.installed $(if $(SHORT),,$(LONG_DOWNLOADS))
	$(E2E)

include test/bench/bench.mk
include test/simulation/simulate.mk

clean:
	rm -rf bin dist

$(HADOOP)/.installed: | $(MAVEN)/.installed $(JAVA)/.installed
	@scripts/install-jars.sh $(@D) test/yarn/pom.xml $(MAVEN) $(JAVA)

$(SPARK4)/.installed: | $(PYTHON)/.installed
	@scripts/install-pyspark.sh $(@D) $(SPARK4_VERSION) $(PYTHON)

$(JAEGER)/.installed:
	@scripts/install-tool.sh $(@D) tools/jaeger

# Only Java, Python and Valkey need their dependencies: the rest are Go programs, or jars whose
# Python wrappers go unused.
$(abspath $(CACHE))/%/.installed:
	@scripts/install.sh $(@D) $(if $(filter openjdk-% python-% valkey-%,$*),,--no-deps) $$(echo $* | sed 's/\(.*\)-/\1=/')
