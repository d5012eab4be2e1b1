# One program for every backend. KERNELC_BACKEND says which, so the GPU kit can run it on a real device.
add_executable(gemm_test contracts_test.cpp large_test.cpp layouts_test.cpp gemm_case.cpp)
target_link_libraries(gemm_test PRIVATE
  GTest::gtest_main nlohmann_json::nlohmann_json fmt::fmt kernelc_compiler kernelc_runtime kernelc_test_reference)
add_dependencies(gemm_test kernelc_plugins)

function(add_gemm_test backend)
  string(REPLACE ":" "_" name "gemm_test_${backend}")
  add_test(NAME ${name} COMMAND gemm_test)
  set_tests_properties(${name} PROPERTIES LABELS "${ARGN}"
    ENVIRONMENT "KERNELC_BACKEND=${backend};KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

add_gemm_test(cpu)
if(KERNELC_HAS_CUDA)
  foreach(architecture sm_80 sm_89 sm_90 sm_100)
    add_gemm_test(sim:${architecture})
  endforeach()
  foreach(architecture sm_86 sm_103 sm_120)
    add_gemm_test(sim:${architecture} heavy)
  endforeach()
endif()
