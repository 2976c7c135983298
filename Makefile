# Builds run as you. Only installing packages and making network namespaces
# use root, through sudo, and each says so first.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
SHELL_SCRIPTS = $(shell find . \( -name target -o -name .git \) -prune -o -type f -size -64k -exec \
	awk '/^.!.*[ \/](ba)?sh( |$$)/ || FILENAME ~ /\.sh$$/ { print FILENAME } { nextfile }' {} +)
C_SOURCES = $(wildcard wg-daemon/ffi/tests/c/*.[ch] benches/library/*.c)
AS_ROOT = --config "target.'cfg(unix)'.runner = ['$(CURDIR)/scripts/test-runner']"
PREFIX ?= /usr/local
LIB_BUILT = $(TARGET)/library

.PHONY: dist test-dist lib install-lib
.PHONY: help setup demo test lint generate bench fuzz search studies deb
.NOTPARALLEL:

help:
	@echo 'make demo      raise a tunnel between two throwaway namespaces and show it working'
	@echo 'make test      run every test; ARGS="roam" picks tests by name'
	@echo 'make lint      check formatting, and run clippy, go vet, shellcheck and cppcheck'
	@echo 'make generate  rewrite the generated crates from their Owl source, and the C headers'
	@echo 'make bench     compare with other implementations; ARGS="--quick" is shorter'
	@echo 'make fuzz      run each fuzz target for ten minutes; ARGS="60 frames" runs one for less'
	@echo 'make search    look for programs that owlc gets wrong, for an hour; ARGS="--seeds 200" is shorter'
	@echo 'make studies   check and verify every Owl model, and print sizes and times'
	@echo 'make deb       build target/debian/wg-daemon_*.deb'
	@echo 'make dist      build static programs, .debs and images in target/dist; ARGS=arm64 builds only that'
	@echo 'make test-dist test all of those, the arm64 ones under QEMU'
	@echo 'make lib       build the C library; make install-lib PREFIX=/usr/local then installs it'
	@echo 'make setup     only install what all of these need'

setup:
	@scripts/setup demo test lint bench deb dist test-dist

demo:
	@scripts/setup demo
	cargo build --locked --release --package wg-daemon
	@scripts/as-root 'to make two network namespaces and their TUN devices' \
		scripts/demo '$(TARGET)/release/wg-daemon'

test:
	@scripts/setup test
	scripts/install-snapshot '$(TARGET)/installed' '$(TARGET)'
	scripts/install-example '$(TARGET)/installed' '$(TARGET)'
	cargo test --locked --workspace --no-run
	scripts/install-go-example '$(TARGET)/debug/deps' '$(TARGET)/installed' --with-tests
	WG_DAEMON='$(TARGET)/installed/bin/wg-daemon' WG_INSTALLED='$(TARGET)/installed' \
		cargo test --locked --workspace --no-fail-fast $(AS_ROOT) -- $(ARGS)

lint:
	@scripts/setup lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cp Cargo.lock fuzz/
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	RUSTFLAGS='--cfg fuzzing -D warnings' cargo clippy --manifest-path fuzz/Cargo.toml
	clang-format --dry-run --Werror $(C_SOURCES)
	cppcheck --quiet --error-exitcode=1 --enable=warning,portability,performance \
		-I wg-daemon/ffi/include -I wg-daemon/ffi/tests/c $(filter %.c,$(C_SOURCES))
	scripts/lint-go
	scripts/lint-modules
	shellcheck --external-sources $(SHELL_SCRIPTS)

# The language tests compile programs that halt or leak on purpose, so they have no proof.
generate:
	cargo build --locked --package owlc
	for settings in $$(find owl-generated owlc/examples -path '*/owl/*.toml'); do \
		'$(TARGET)/debug/owlc' prove "$${settings%.toml}.owl" --out "$${settings%/owl/*}" || exit; \
	done
	'$(TARGET)/debug/owlc' build owlc/tests/language/owl/language.owl --out owlc/tests/language
	UPDATE_HEADERS=1 cargo test --locked --package wg-ffi --test headers

bench:
	@scripts/setup bench
	$(if $(ARGS),,@scripts/bench-lib)
	@scripts/bench $(ARGS)

fuzz:
	@scripts/fuzz $(ARGS)

search:
	@scripts/setup studies
	cargo build --locked --package owlc --package owl-search
	'$(TARGET)/debug/owl-search' $(ARGS)

studies:
	@scripts/setup studies
	cargo build --locked --release --package owlc
	@scripts/case-studies '$(TARGET)/release/owlc'

# Cargo skips link-time optimisation if it also builds the rlib, which only the tests need.
lib:
	@scripts/setup lib
	cargo rustc --locked --profile library --package wg-ffi --lib --crate-type cdylib,staticlib

# It builds nothing, so that it can run under sudo.
install-lib:
	@scripts/install-lib '$(LIB_BUILT)' '$(PREFIX)' '$(DESTDIR)'

deb:
	@scripts/setup deb
	cargo build --locked --release --package wg-daemon
	scripts/notices host-tuple >'$(TARGET)/release/notices'
	scripts/deb '$(TARGET)/release/wg-daemon' '$(TARGET)/debian' '$(TARGET)/release/notices'

dist:
	@ARCHITECTURES='$(ARGS)' scripts/setup dist
	scripts/dist '$(TARGET)' $(ARGS)

test-dist:
	@scripts/setup test dist test-dist
	scripts/dist '$(TARGET)'
	scripts/cross-tests '$(TARGET)/arm64-tests'
	WG_DIST='$(TARGET)/dist' WG_ARM64_TESTS='$(TARGET)/arm64-tests' \
		cargo test --locked --workspace --test dist $(AS_ROOT) -- --ignored $(ARGS)
