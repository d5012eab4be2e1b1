# All that the build and `make test` need, for a machine without root:
#
#     micromamba create -f environment.yml && micromamba activate kernelc && make demo
name: kernelc
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Building
  - cli11
  - cmake>=3.25
  - dlpack
  - fmt
  - gcc=15  # no older than the one that built the libraries below
  - gxx=15
  - libboost-devel
  - libzip
  - llvmdev=21
  - make
  - mlir=21
  - ninja
  - nlohmann_json
  - pkg-config
  - pybind11
  - python>=3.11
  - spdlog>=1.15  # older ones carry a copy of fmt
  - tomlplusplus
  - xxhash
  - zlib
  - zstd
  # The CUDA plugins and the simulator
  - cuda-version=13
  - cuda-crt
  - cuda-cudart-dev
  - cuda-nvcc-tools
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  # Tests and benchmarks
  - benchmark
  - gmock
  - gtest
  - llvm-tools=21
  - mpfr
  - patchelf
  - rapidcheck
