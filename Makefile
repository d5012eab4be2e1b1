# The everyday commands. Each installs what it lacks (on Debian) and builds what it needs.

BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
# The acceptance tests and their data, which live outside this repository.
SHARED ?= $(abspath ../shared)

JOBS := $(shell nproc)
CTEST := KERNELC_SHARED_DIR=$(SHARED) ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)

.PHONY: build demo install test test-all acceptance sanitize fuzz lint bench gpu-kit everything packages clean

build: $(BUILD)/build.ninja
	cmake --build $(BUILD) --parallel $(JOBS) --target kernelc_installed kernelc-opt

demo: build
	$(BUILD)/bin/kernelc run examples/gemm.ir random:1024x1024 random:1024x1024 --fp64 int8 --check

install: build
	cmake --install $(BUILD) --prefix $(PREFIX)

test: everything
	$(CTEST) --label-exclude heavy

acceptance: everything
	tests/run-acceptance $(BUILD) $(SHARED) subset

test-all: everything .venv/heavy-installed .venv-torch/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-heavy.txt
	$(CTEST)
	tests/run-acceptance $(BUILD) $(SHARED) whole

sanitize: .venv/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-sanitizers.txt
	KERNELC_SHARED_DIR=$(SHARED) tests/run-sanitizers $(BUILD)

fuzz: build .venv/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-sanitizers.txt
	.venv/bin/python tests/fuzz/run.py $(BUILD)

lint: everything
	tools/setup/install-debian-packages tools/setup/debian-packages-lint.txt
	tools/lint $(BUILD)

bench: everything .venv-torch/installed
	bench/run-cpu $(BUILD) $(SHARED)

gpu-kit: everything
	.venv/bin/python tools/gpu-kit/pack.py $(BUILD) $(SHARED) $(BUILD)/gpu-kit

everything: .venv/installed $(BUILD)/build.ninja
	cmake -B $(BUILD) -DKERNELC_TESTS=ON -DKERNELC_BENCHMARKS=ON --log-level=NOTICE
	cmake --build $(BUILD) --parallel $(JOBS)

packages:
	tools/setup/install-debian-packages tools/setup/debian-packages.txt

$(BUILD)/build.ninja: | packages
	cmake -S . -B $(BUILD) -G Ninja -DKERNELC_TESTS=OFF -DKERNELC_BENCHMARKS=OFF $(CMAKE_FLAGS)

.venv/installed: tools/setup/requirements.txt | packages
	python3 -m venv .venv
	.venv/bin/pip install --quiet --requirement $<
	touch $@

.venv/heavy-installed: tools/setup/requirements-heavy.txt .venv/installed
	.venv/bin/pip install --quiet --requirement $<
	touch $@

.venv-torch/installed: tools/setup/requirements-torch.txt | packages
	python3 -m venv .venv-torch
	.venv-torch/bin/pip install --quiet --requirement $<
	touch $@

clean:
	rm -rf $(BUILD)
