# Needs Linux, Rust and Python 3.10 or later. Each target installs what else it needs.

PREFIX ?= /usr/local
PYTHON ?= python3
CARGO_TARGET_DIR ?= target
DIST = dist
PROFILE = release

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE := $(CARGO_TARGET_DIR)/release
# The demo, the tests and the benchmark use the product as installed here.
STAGE := $(CURDIR)/build/prefix
VENV := $(CURDIR)/build/venv
TOOLS := build/tools/bin
# For what nothing else waits for.
LATER := nice -n 5
GENERATE := cargo run --quiet --locked -p tymeac-ffi --example generate --
C_SOURCES = $(shell find benches demo examples tests -name '*.[ch]' -o -name '*.[ch]pp') include/tymeac.hpp
SCRIPTS = $(wildcard cli/src/console/page/*.js)
PEER_PACKAGES := g++ libtbb-dev libboost-dev libglib2.0-dev libnats-dev redis-tools
RUST_PEERS := --manifest-path benches/native_pools/rust/Cargo.toml

.PHONY: library install compiler stage-library stage sdist dist demo peers bench soak fuzz generate format clean
.PHONY: test lint lint-rust abi tools test-rust test-heavy test-installed test-pythons

# Each of the builds that it makes is made once.
test: export CARGO_INCREMENTAL = 0

library:
	cargo build --release --locked -p tymeac-library -p tymeac-cli

install: LIB = $(DESTDIR)$(abspath $(PREFIX))/lib
install: FILL = sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@VERSION@|$(VERSION)|'
install: library
	install -Dm644 -t "$(DESTDIR)$(abspath $(PREFIX))/include" include/*.h include/*.hpp
	install -Dm644 -t "$(LIB)" $(RELEASE)/libtymeac.a
	install -m755 $(RELEASE)/libtymeac.so "$(LIB)/libtymeac.so.1"
	install -Dm755 -t "$(DESTDIR)$(abspath $(PREFIX))/bin" $(RELEASE)/tymeac
	install -d "$(LIB)/tymeac"
	ln -sf ../../bin/tymeac "$(LIB)/tymeac/template"
	ln -sf libtymeac.so.1 "$(LIB)/libtymeac.so"
	install -Dm644 -t "$(LIB)/cmake/tymeac" packaging/tymeac-config.cmake
	$(FILL) packaging/tymeac-config-version.cmake.in > "$(LIB)/cmake/tymeac/tymeac-config-version.cmake"
	install -d "$(LIB)/pkgconfig"
	$(FILL) packaging/tymeac.pc.in > "$(LIB)/pkgconfig/tymeac.pc"

$(VENV)/ready: requirements-dev.txt
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

compiler:
	scripts/need-packages gcc libc6-dev pkg-config

stage-library: compiler
	$(MAKE) --silent install PREFIX=$(STAGE)

stage: stage-library $(VENV)/ready
	PATH="$(VENV)/bin:$$PATH" pip install --quiet --no-build-isolation --no-deps --force-reinstall .

sdist: $(VENV)/ready
	$(VENV)/bin/maturin sdist --out "$(DIST)"

# make dist PYTHON=python3.14t builds the wheel for that interpreter.
dist: sdist compiler
	$(VENV)/bin/maturin build --profile $(PROFILE) --interpreter "$(PYTHON)" --out "$(DIST)"

# make demo JPEGS=FOLDER decodes your own files.
unexport JPEGS
demo: export FOLDER := $(value JPEGS)
demo: stage
	scripts/need-packages libjpeg-dev
	$(MAKE) --silent -C demo PREFIX=$(STAGE) PYTHON=$(VENV)/bin/python \
		JPEGS="$${FOLDER:+$$(realpath -m -- "$$FOLDER")}"

# Redis's server is its checker under another name, and that package starts nothing.
peers:
	scripts/need-packages $(PEER_PACKAGES)
	scripts/need-program $(TOOLS) nats-server nats-server
	ln -sf "$$(command -v redis-server || command -v redis-check-rdb)" $(TOOLS)/redis-server

# make bench ARGS=--help lists the ways to pick rows.
bench: stage peers
	$(VENV)/bin/python benches/run.py --prefix $(STAGE) $(ARGS)

# make soak ARGS="--seed 7 --requests 100000" picks the load and its size.
soak: stage
	$(VENV)/bin/python tests/soak/soak.py $(ARGS)

# What has to be built goes side by side. The tests that watch a clock then have the machine.
test:
	$(MAKE) --jobs --output-sync=target lint abi test-heavy test-rust test-pythons
	$(MAKE) --old-file=stage test-installed

lint: stage lint-rust
	scripts/need-packages clang-format
	clang-format --dry-run --Werror $(C_SOURCES) $(SCRIPTS)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy bindings-python/python benches demo examples

lint-rust: compiler
	cargo fmt --all --check
	cargo fmt $(RUST_PEERS) --check
	PYO3_PYTHON=$(PYTHON) $(LATER) cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked $(RUST_PEERS) --target-dir $(CARGO_TARGET_DIR)/peers -- -D warnings
	$(GENERATE) header | diff -u include/tymeac.h -
	$(GENERATE) plugin | diff -u include/tymeac_plugin.h -
	$(GENERATE) reference | diff -u docs/reference.md -

# make abi ARGS=--record makes the present ABI the baseline.
abi: stage-library
	scripts/need-packages abigail-tools
	$(PYTHON) tests/abi/check_abi.py $(STAGE) $(ARGS)

test-rust: compiler
	$(LATER) cargo test --locked -p tymeac-core
	RUSTFLAGS="--cfg loom -D warnings" $(LATER) cargo test --locked -p tymeac-core --lib \
		--target-dir $(CARGO_TARGET_DIR)/loom model

tools: peers
	scripts/need-packages abigail-tools chromium cmake libjpeg-dev liblapack-dev openssl tzdata
	scripts/need-program $(TOOLS) promtool promtool prometheus

test-heavy: stage tools
	$(VENV)/bin/pytest -k _gib_ # one at a time, for the memory that they take
	$(VENV)/bin/python benches/run.py --prefix $(STAGE) --quick > /dev/null

test-installed: stage tools
	$(VENV)/bin/pytest -n 4 --dist loadfile -k "not _gib_" --ignore tests/packaging

# make test-pythons ARGS="-k 3.10" picks one.
test-pythons: $(VENV)/ready compiler
	scripts/need-packages git
	$(VENV)/bin/pytest -rfEs tests/packaging $(ARGS)

# make fuzz ARGS=-max_total_time=3600 passes options to libFuzzer, and ARGS=FILE replays a finding.
# The sanitizer is an unstable feature, which RUSTC_BOOTSTRAP lets a stable compiler use.
# Do not pass -detect_leaks=0: it turns off -malloc_limit_mb too.
fuzz: export PATH := $(CURDIR)/$(TOOLS):$(PATH)
fuzz:
	scripts/need-packages g++
	command -v cargo-fuzz > /dev/null || cargo install --locked --root build/tools cargo-fuzz
	RUSTC_BOOTSTRAP=1 cargo fuzz run --codegen-units 16 --target-dir $(CARGO_TARGET_DIR)/fuzz \
		mad_worker $(filter-out -%,$(ARGS)) -- -max_total_time=300 -max_len=1024 -len_control=0 \
		-entropic_scale_per_exec_time=1 -timeout=20 -malloc_limit_mb=64 $(filter -%,$(ARGS))

generate:
	$(GENERATE) header > include/tymeac.h
	$(GENERATE) plugin > include/tymeac_plugin.h
	$(GENERATE) reference > docs/reference.md

format: $(VENV)/ready
	cargo fmt --all
	cargo fmt $(RUST_PEERS)
	clang-format -i $(C_SOURCES) $(SCRIPTS)
	$(VENV)/bin/ruff format

clean:
	rm -rf build dist $(CARGO_TARGET_DIR)
