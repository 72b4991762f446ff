# make demo   builds sendonce and runs its demo
# make test   runs every test; PYTEST='-k secret' passes options to pytest
# make cross  type-checks the desktop crate for macOS and Windows; `make test` includes it
# make verifier  builds the offline verifier page, target/verifier.html
# make generate  rewrites the SDKs' method lists and docs/operations.md from the table of operations
# make lint   checks formatting, lints and types
#
# Tools go under target/. System packages are installed when you are root, and named when you are not.

VENV := target/venv
NODE := target/lint
GITEA ?= $(CURDIR)/target/gitea/bin/gitea
CROSS := $(CURDIR)/target/cross
PROFILE := release
NEED := tests/need.sh

# The project's own files of one kind, whether or not they are committed yet.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
PYTHON_SOURCE = $(call files,'*.py' ':!tests/' ':!*/tests/*')
JAVASCRIPT = $(call files,'*.js' '*.mjs')
JAVASCRIPT_SOURCE = $(call files,'*.js' '*.mjs' ':!tests/' ':!*/tests/*')

.PHONY: cross demo generate lint test verifier

demo:
	@$(NEED) cargo cc
	@$(NEED) chromium || echo "The demo goes on without a browser."
	cargo run --release --locked --bin sendonce -- demo

test: PROFILE = dev
test: cross verifier $(VENV)/ready $(GITEA) target/servers/ready
	@$(NEED) cargo cc chromium ssh-keygen git faketime strace node curl
	@$(NEED) Xvfb Xephyr at-spi mousepad featherpad zenity openbox xdotool xinput sqlite3
	cargo build --workspace --locked
	cargo test --workspace --locked
	SENDONCE=target/debug/sendonce $(VENV)/bin/python sdk/generate.py --check
	GITEA=$(GITEA) $(VENV)/bin/pytest tests $(PYTEST)

# CARGO_FEATURE_PURE keeps blake3 from asking for those platforms' C compilers.
cross: $(CROSS)/bin/cargo
	@$(NEED) cc
	PATH=$(CROSS)/bin:$$PATH CARGO_FEATURE_PURE=1 $< check --locked --package sendonce-desktop \
	  --target-dir $(CROSS)/build --target aarch64-apple-darwin --target x86_64-pc-windows-msvc

verifier: $(CROSS)/bin/cargo
	@$(NEED) cc
	PATH=$(CROSS)/bin:$$PATH core/verifier/build.sh target/verifier.html $(PROFILE)

generate:
	cargo build --workspace --locked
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
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(if $(PYTHON_SOURCE),$(VENV)/bin/mypy --strict $(PYTHON_SOURCE))
	$(NODE)/node_modules/.bin/eslint --config $(NODE)/eslint.config.mjs --max-warnings 0 $(JAVASCRIPT)
	$(if $(JAVASCRIPT_SOURCE),$(NODE)/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --skipLibCheck \
	  --target es2024 --module preserve \
	  --typeRoots $(NODE)/node_modules/@types --types node $(JAVASCRIPT_SOURCE))

$(VENV)/ready: tests/requirements.txt
	@$(NEED) venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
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

$(CURDIR)/target/gitea/bin/gitea:
	@$(NEED) micromamba
	micromamba create --yes --quiet --prefix $(CURDIR)/target/gitea --override-channels --channel conda-forge gitea=1.25.5
