# Packages that more than one folder uses. Nothing is downloaded: tools/setup installs them.

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
# libzip's own CMake package demands its command-line tools, which Debian ships apart.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

if(KERNELC_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(TARGET CUDA::nvrtc)
  set(KERNELC_HAS_CUDA ON)
else()
  set(KERNELC_HAS_CUDA OFF)
  message(NOTICE "kernelc: no CUDA Toolkit (12.8 or later) is in use, so only the CPU plugin is built")
endif()

if(KERNELC_TESTS)
  find_package(GTest REQUIRED)
endif()
if(KERNELC_TESTS OR KERNELC_BENCHMARKS)
  set(KERNELC_PYTHON "${PROJECT_SOURCE_DIR}/.venv/bin/python" CACHE FILEPATH
      "A Python that has the packages of tools/setup/requirements.txt")
  set(KERNELC_TORCH_PYTHON "${PROJECT_SOURCE_DIR}/.venv-torch/bin/python" CACHE FILEPATH
      "The same Python, with the packages of tools/setup/requirements-torch.txt")
endif()
