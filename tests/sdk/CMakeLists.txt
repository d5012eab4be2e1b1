if(KERNELC_HAS_CUDA)
  kernelc_add_test_library(nvtx_recorder nvtx_recorder.c)
  target_include_directories(nvtx_recorder SYSTEM PRIVATE "${NVTX_INCLUDE_DIR}")
endif()

kernelc_add_pytest(sdk_test ENVIRONMENT "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}")

add_executable(load_bundle load_bundle.cpp)
target_link_libraries(load_bundle PRIVATE kernelc_runtime)
set_target_properties(load_bundle PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
