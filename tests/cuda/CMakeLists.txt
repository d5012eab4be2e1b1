kernelc_add_test(cuda_host_test
  SOURCES addressing_test.cpp arithmetic_test.cpp host_test.cpp reconstruction_test.cpp tensor_map_test.cpp
          triangle_order_test.cpp
  LIBRARIES kernelc_cuda ptxsim)
target_compile_definitions(cuda_host_test PRIVATE KERNELC_SIMULATOR="$<TARGET_FILE:ptxsim>")

# One program for every GPU. KERNELC_BACKEND says which, so the GPU kit can run it on a real device.
add_executable(cuda_kernels_test
  kernels_test.cpp copy_test.cpp sparse_test.cpp traffic_test.cpp variants_test.cpp ../ops/ozaki/gemm_case.cpp)
target_link_libraries(cuda_kernels_test PRIVATE
  GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json fmt::fmt kernelc_compiler kernelc_test_reference
  ${CMAKE_DL_LIBS})
target_include_directories(cuda_kernels_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(cuda_kernels_test PRIVATE -O1)
add_dependencies(cuda_kernels_test kernelc_plugins ptxsim)

set(cache "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")

function(add_kernels_test name architecture filter)
  cmake_parse_arguments(PARSE_ARGV 3 test "" "LABEL" "ENVIRONMENT")
  set(name cuda_${name}_${architecture})
  add_test(NAME ${name} COMMAND cuda_kernels_test "--gtest_filter=${filter}")
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABEL}"
    ENVIRONMENT "KERNELC_BACKEND=sim:${architecture};${cache};${test_ENVIRONMENT}")
endfunction()

function(add_variant_test architecture tile)
  set(forced ENVIRONMENT KERNELC_VARIANT=${tile})
  add_kernels_test(tile_${tile} ${architecture} "*/Variant.*-*LongSums*" ${forced} ${ARGN})
  add_kernels_test(long_sums_${tile} ${architecture} "*/Variant.LongSums*" ${forced} LABEL heavy)
endfunction()

# Between them, these three run every operand type of mma.sync, and both forms of the f64 instruction.
foreach(architecture IN ITEMS sm_80 sm_89 sm_90)
  add_kernels_test(kernels_test ${architecture} "-*/Variant.*:*/Traffic.*:*/Patterns.*")
endforeach()
add_kernels_test(patterns sm_90 "*/Patterns.*")
add_kernels_test(traffic sm_100 "*/Traffic.*")
add_kernels_test(traffic sm_90 "*/Traffic.*" LABEL heavy)
add_variant_test(sm_90 128x64)
add_variant_test(sm_90 256x128 LABEL heavy)
foreach(architecture IN ITEMS sm_90 sm_100 sm_103)
  add_variant_test(${architecture} 128x256 LABEL heavy)
endforeach()
foreach(tile IN ITEMS 128x128 256x256)
  add_variant_test(sm_90 ${tile})
  add_variant_test(sm_100 ${tile})
  add_variant_test(sm_103 ${tile} LABEL heavy)
endforeach()

kernelc_add_test(cuda_embedding_test SOURCES capture_test.cpp LIBRARIES kernelc_compiler ${CMAKE_DL_LIBS})
target_include_directories(cuda_embedding_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(cuda_embedding_test kernelc_plugins ptxsim)
set_property(TEST cuda_embedding_test APPEND PROPERTY ENVIRONMENT KERNELC_BACKEND=sim:sm_90)
foreach(architecture IN ITEMS sm_80 sm_89 sm_100)
  add_test(NAME cuda_capture_${architecture} COMMAND cuda_embedding_test --gtest_filter=*CapturedLayer*)
  set_tests_properties(cuda_capture_${architecture} PROPERTIES LABELS heavy
    ENVIRONMENT "KERNELC_BACKEND=sim:${architecture};${cache}")
endforeach()

kernelc_add_pytest(cuda_bundles_test ARGUMENTS test_bundles.py)
kernelc_add_pytest(cuda_kit_test ARGUMENTS test_stand_in.py test_kit_summary.py)
kernelc_add_pytest(cuda_on_demand_test IN_PROCESS ARGUMENTS test_on_demand.py)
