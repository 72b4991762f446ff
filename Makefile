# make demo   builds sendonce and runs its demo
# make test   runs every test; PYTEST='-k secret' passes options to pytest
# make dist   builds the packages into dist/; for a quick trial after `make test`, add
#             BINARY=target/debug/sendonce VERIFIER=target/verifier.html PACKING=--no-compress
# make cross  type-checks the desktop crate for macOS and Windows; `make test` includes it
# make verifier  builds the offline verifier page, target/verifier.html
# make generate  rewrites the SDKs' method lists, docs/operations.md and docs/effect.schema.json from the binary
# make lint   checks formatting, lints and types
#
# Tools go under target/. System packages are installed when you are root, and named when you are not.

VENV := target/venv
NODE := target/lint
GITEA ?= $(CURDIR)/target/gitea/bin/gitea
CROSS := $(CURDIR)/target/cross
PROFILE := release
PACKAGE := target/package
BINARY := $(PACKAGE)/release/sendonce
VERIFIER := $(PACKAGE)/verifier.html
NEED := tests/need.sh
# Or cargo would look for a job server that `make --jobs` does not hand it.
unexport MAKEFLAGS MFLAGS

# The project's own files of one kind, whether or not they are committed yet.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
PYTHON_SOURCE = $(call files,'*.py' ':!tests/' ':!*/tests/*')
JAVASCRIPT = $(call files,'*.js' '*.mjs')
JAVASCRIPT_SOURCE = $(call files,'*.js' '*.mjs' ':!tests/' ':!*/tests/*')

# No path of this machine gets into a release. Of two prefixes that match, the later one wins.
PREFIXES = $(CURDIR)=/sendonce $(or $(CARGO_HOME),$(HOME)/.cargo)=/cargo $(shell rustc --print sysroot)=/rust
REPRODUCIBLY = CARGO_INCREMENTAL=0 RUSTFLAGS='$(PREFIXES:%=--remap-path-prefix=%)' CFLAGS='$(PREFIXES:%=-ffile-prefix-map=%)'

.PHONY: build cross demo dist generate lint system test tools verifier $(PACKAGE)/release/sendonce $(PACKAGE)/verifier.html

demo:
	@$(NEED) cargo cc
	@$(NEED) chromium || echo "The demo goes on without a browser."
	cargo run --release --locked --bin sendonce -- demo

test: PROFILE = dev
test: system tools build cross verifier
	cargo test --workspace --locked
	SENDONCE=target/debug/sendonce $(VENV)/bin/python sdk/generate.py --check
	GITEA=$(GITEA) $(VENV)/bin/pytest tests $(PYTEST)

system:
	@$(NEED) cargo cc chromium ssh-keygen git faketime strace node npm curl venv systemd-analyze postgres
	@$(NEED) Xvfb Xephyr at-spi mousepad featherpad zenity openbox xdotool xinput sqlite3

tools: $(VENV)/ready $(GITEA) target/servers/ready

# With the tests, or `cargo test` would compile most crates again for one feature that proptest turns on.
build:
	@$(NEED) cargo cc
	cargo build --workspace --all-targets --locked

dist: $(BINARY) $(VERIFIER) $(PACKAGE)/venv/ready
	@$(NEED) cargo cc npm
	rm -rf dist
	$(PACKAGE)/venv/bin/python cli/package/build.py --binary $(BINARY) --verifier $(VERIFIER) --out dist $(PACKING)

# The symbols' `.llvm.N` suffixes differ between builds in two folders, and the build id covers them.
$(PACKAGE)/release/sendonce:
	@$(NEED) cargo cc
	$(REPRODUCIBLY) cargo build --release --locked --package sendonce --target-dir $(PACKAGE)
	strip --remove-section=.note.gnu.build-id $@

$(PACKAGE)/verifier.html: $(CROSS)/bin/cargo
	@$(NEED) cc
	PATH=$(CROSS)/bin:$$PATH $(REPRODUCIBLY) core/verifier/build.sh $@ release

# CARGO_FEATURE_PURE keeps blake3 from asking for those platforms' C compilers. The verifier's folder shares the macros.
cross: $(CROSS)/bin/cargo
	@$(NEED) cc
	PATH=$(CROSS)/bin:$$PATH CARGO_FEATURE_PURE=1 $< check --locked --package sendonce-desktop \
	  --target-dir target/wasm --target aarch64-apple-darwin --target x86_64-pc-windows-msvc

verifier: $(CROSS)/bin/cargo
	@$(NEED) cc
	PATH=$(CROSS)/bin:$$PATH core/verifier/build.sh target/verifier.html $(PROFILE)

generate: build
	SENDONCE=target/debug/sendonce python3 sdk/generate.py

# A toolchain with the standard libraries of other targets, which the one on PATH may lack.
$(CROSS)/bin/cargo:
	@$(NEED) micromamba
	micromamba create --yes --quiet --prefix $(CROSS) --override-channels --channel conda-forge --no-deps rust=1.96.0 \
	  $(patsubst %,rust-std-%=1.96.0,$(shell uname -m)-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-msvc \
	  wasm32-unknown-unknown)

lint: $(VENV)/ready $(NODE)/ready
	@$(NEED) cargo cc git
	cargo fmt --all --check
	rustfmt --check --edition 2024 tests/fuzz/src/main.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(if $(PYTHON_SOURCE),$(VENV)/bin/mypy --strict $(PYTHON_SOURCE))
	$(NODE)/node_modules/.bin/eslint --config $(NODE)/eslint.config.mjs --max-warnings 0 $(JAVASCRIPT)
	$(if $(JAVASCRIPT_SOURCE),$(NODE)/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --skipLibCheck \
	  --target es2024 --module preserve \
	  --typeRoots $(NODE)/node_modules/@types --types node $(JAVASCRIPT_SOURCE))

$(VENV)/ready: REQUIREMENTS = tests/requirements.txt
$(VENV)/ready: tests/requirements.txt
$(PACKAGE)/venv/ready: REQUIREMENTS = cli/package/requirements.txt
$(VENV)/ready $(PACKAGE)/venv/ready: cli/package/requirements.txt
	@$(NEED) venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $(REQUIREMENTS)
	touch $@

$(NODE)/ready: tests/lint/package.json tests/lint/eslint.config.mjs
	@$(NEED) npm
	mkdir -p $(NODE)
	cp $^ $(NODE)
	npm install --prefix $(NODE) --no-audit --no-fund --ignore-scripts
	touch $@

target/servers/ready: tests/servers/package.json
	@$(NEED) npm
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --ignore-scripts
	touch $@

# After the toolchain, since the two would share micromamba's cache.
$(CURDIR)/target/gitea/bin/gitea: | $(CROSS)/bin/cargo
	@$(NEED) micromamba
	micromamba create --yes --quiet --prefix $(CURDIR)/target/gitea --override-channels --channel conda-forge gitea=1.25.5
