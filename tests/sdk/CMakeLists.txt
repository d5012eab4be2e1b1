if(KERNELC_HAS_CUDA)
  kernelc_add_test_library(nvtx_recorder nvtx_recorder.c)
  target_include_directories(nvtx_recorder SYSTEM PRIVATE "${NVTX_INCLUDE_DIR}")
endif()

kernelc_add_pytest(sdk_test ENVIRONMENT "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}")
