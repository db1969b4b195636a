# Every target installs the programs that it needs into .tools, once and without root.

export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Most tests wait more than they compute, and each holds up to three API servers of 300 MB.
TEST_THREADS ?= 4
SHELL_SCRIPTS := .ci/run dev/install-tools
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: build test test-dashboard demo sandbox lint tools manifests reference chaos thin-link bench

build:
	cargo build --workspace --locked

test: tools build
	cargo test --workspace --locked --no-fail-fast -- --test-threads $(TEST_THREADS) --skip in_chromium:: $(ONLY)
ifndef ONLY
	ATOLL_TEST_TOOLS=$(CURDIR)/.tools/oldest cargo test --workspace --locked --test e2e -- --test-threads $(TEST_THREADS) stories::
endif

# It needs `chromium` and `chromedriver` on the PATH, and leaves its screenshots in target/tmp.
test-dashboard: tools build
	cargo test --workspace --locked --test e2e -- --test-threads 2 in_chromium::

demo: tools build
	@$(TARGET)/debug/atoll-sandbox demo examples

sandbox: tools build
	@$(TARGET)/debug/atoll-sandbox up examples

lint:
	@dev/install-tools linters
	shellcheck $(SHELL_SCRIPTS)
	biome ci --error-on-warnings
	ruff check dev
	ruff format --check dev
	MYPYPATH=.tools/python mypy --strict --follow-imports silent dev
	test -z "$$(gofmt -l dev)"
	go -C dev/gitsshd vet .
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

tools:
	@dev/install-tools

# The plain manifests are the charts with their default values, and a namespace.
manifests: tools
	for part in agent hub; do \
	  helm template atoll deploy/charts/atoll-$$part --namespace atoll-system | cat deploy/namespace.yaml - >deploy/manifests/$$part.yaml; \
	done

reference:
	ATOLL_WRITE_REFERENCE=1 cargo test --workspace --locked --bin atoll reference

FAULTS ?= 500
SEED ?= 1
chaos: tools build
	$(TARGET)/debug/atoll-sandbox chaos $(SEED) $(FAULTS)

thin-link: tools build
	$(TARGET)/debug/atoll-sandbox thin-link

# PARTS is any of `hub`, `hub=CLUSTERS,...`, `agent` and `link`. All three take about 75 minutes.
bench: tools
	cargo build --workspace --locked --release --bin atoll --bin atoll-sandbox
	$(TARGET)/release/atoll-sandbox bench $(PARTS)
