# find_package(kernelc) gives kernelc::runtime, kernelc::compiler, kernelc::blas, and kernelc::plugin, which is only
# the plugin ABI's headers.
include("${CMAKE_CURRENT_LIST_DIR}/kernelc-targets.cmake")

# kernelc.h includes it. A plugin needs none, so it is not required here.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(DLPACK_INCLUDE_DIR)
  target_include_directories(kernelc::runtime INTERFACE "${DLPACK_INCLUDE_DIR}")
endif()
