MODULE  := github.com/meshupgrade/kubectl-meshupgrade
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLUGIN  := bin/kubectl-meshupgrade
LAB     := go run ./test/lab/cmd/lab

# As in a release, so that tests, linter and GoReleaser share one build cache, and need no C compiler.
export CGO_ENABLED ?= 0
export GOFLAGS += -trimpath

GOLANGCI_LINT ?= golangci-lint
# More flags for go test, such as TESTFLAGS='-v -run Rollback'.
TESTFLAGS ?=
# More flags for the benchmark, such as BENCHFLAGS='-only proxy-diff'.
BENCHFLAGS ?=

# The packages whose tests start a lab, and all the others.
imports_lab    = {{range $(1)}}{{if eq . "$(MODULE)/test/lab"}}{{$$.ImportPath}} {{end}}{{end}}
LAB_PACKAGES   = $(sort $(shell go list -f '$(call imports_lab,.TestImports)$(call imports_lab,.XTestImports)' ./...))
QUICK_PACKAGES = $(filter-out $(LAB_PACKAGES),$(shell go list ./...))

.PHONY: build install test test-quick test-sim test-lab test-sweep lint lab lab-prepare lab-down demo bench bench-short docs catalog
.NOTPARALLEL:

build:
	go build -ldflags '-X $(MODULE)/pkg/cmd.version=$(VERSION)' -o $(PLUGIN) ./cmd/kubectl-meshupgrade

install:
	krew/install.sh

test: test-quick test-lab

test-quick:
	@go test $(TESTFLAGS) $(QUICK_PACKAGES)

# Many more simulated upgrades than make test runs, from a new seed unless SEED is set. Then the planted bugs.
SEED ?= 0
test-sim:
	@go test -count 1 -timeout 1h $(TESTFLAGS) ./pkg/internal/sim -rapid.seed $(SEED) -rapid.checks 5000
	@go test -count 1 -timeout 1h -run Planted $(TESTFLAGS) ./pkg/internal/sim -plant

# One package at a time, because a lab keeps two cores busy. Never cached, because
# go test does not know that the results depend on the plugin and the lab's programs.
test-lab: lab-prepare
	@go test -p 1 -count 1 -timeout 60m $(TESTFLAGS) $(LAB_PACKAGES)

# Kills the plugin before and after every write. make test cuts only a sample of them.
test-sweep: lab-prepare
	@MESHUPGRADE_SWEEP=full go test -count 1 -timeout 3h -run '^(TestCrash|TestReleasedJournals)$$' $(TESTFLAGS) ./test/e2e

lint:
	$(GOLANGCI_LINT) run ./...
	go vet ./...

lab:
	@$(LAB) up

lab-prepare:
	@$(LAB) prepare

lab-down:
	@$(LAB) down

demo: build
	@go run ./test/demo $(PLUGIN)

bench: build
	@go run ./test/bench $(BENCHFLAGS) $(PLUGIN)

bench-short: build
	@go run ./test/bench -short $(BENCHFLAGS) $(PLUGIN)

# Rewrites the pages that are generated from the code. The tests fail while one is stale.
docs:
	go test ./pkg/cmd -run TestDocs -update

# Rewrites the support dates, latest patches and bulletins, from clones of istio/istio.io (SITE) and istio/istio (ISTIO).
CATALOG ?= pkg/internal/model/support/catalog.yaml
catalog:
	go run ./pkg/internal/tools/catalog -site '$(SITE)' -istio '$(ISTIO)' -o '$(CATALOG)'
