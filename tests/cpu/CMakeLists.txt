# The AVX-512 path's own source, over intrinsics that are emulated lane by lane, so that it runs on any processor.
set(tables mainloop/simd/kernels.cpp ops/ozaki/simd/kernels.cpp)
list(TRANSFORM tables PREPEND "${PROJECT_SOURCE_DIR}/backends/cpu/")
kernelc_add_cpu_path(emulated avx512 "${tables}" -O1 -Wno-psabi)
target_include_directories(kernelc_cpu_emulated BEFORE PRIVATE emulation)

kernelc_add_test(cpu_test
  SOURCES harness.cpp gemm_test.cpp kernels_test.cpp machine_test.cpp residue_test.cpp
          "${PROJECT_SOURCE_DIR}/runtime/bundle/abi_ops.cpp"
  LIBRARIES kernelc_plan kernelc_cpu_core kernelc_cpu_emulated)
kernelc_add_test(cpu_expr_test SOURCES expr_harness.cpp compiled_expr_test.cpp expr_maps_test.cpp LIBRARIES kernelc_cpu_core)

foreach(path IN ITEMS avx2 avx512)
  # A sanitizer keeps out of line what the product has inlined.
  if(TARGET kernelc_cpu_${path} AND NOT KERNELC_SANITIZE)
    add_test(NAME cpu_${path}_is_isolated
      COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECT=$<TARGET_OBJECTS:kernelc_cpu_${path}>" "-DPATH=${path}"
              -P "${CMAKE_CURRENT_SOURCE_DIR}/check_isolation.cmake")
  endif()
endforeach()
