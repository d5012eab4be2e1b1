function(add_routines_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL" "ENVIRONMENT")
  kernelc_add_pytest(blas_routines_${name} IN_PROCESS LABEL "${test_LABEL}" ARGUMENTS test_routines.py
    ENVIRONMENT ${test_ENVIRONMENT})
endfunction()

add_routines_test(cpu ENVIRONMENT KERNELC_BACKEND=cpu)
add_routines_test(exact ENVIRONMENT KERNELC_BACKEND=cpu KERNELC_ACCURACY=exact)
add_routines_test(copies ENVIRONMENT KERNELC_BACKEND=toy "KERNELC_PLUGIN_PATH=${PROJECT_BINARY_DIR}/examples/plugin")
foreach(bits IN ITEMS 32 64)
  kernelc_add_test_library(small_blas${bits} small_blas.c)
  target_compile_definitions(small_blas${bits} PRIVATE INTEGER=int${bits}_t)
  # Optimising would call its own dgemm_ directly.
  target_compile_options(small_blas${bits} PRIVATE -O0 -Wno-unused-parameter)
endforeach()
kernelc_add_pytest(blas_preloaded ARGUMENTS test_preloaded.py test_recovery.py)
kernelc_add_pytest(blas_lapack_and_scalapack LABEL heavy ARGUMENTS test_lapack.py)

if(KERNELC_HAS_CUDA)
  add_routines_test(sim_sm_90 LABEL heavy ENVIRONMENT KERNELC_BACKEND=sim:sm_90 KERNELC_FP64=int8)
endif()

if(KERNELC_HAS_CUDA AND TARGET CUDA::cublas)
  kernelc_add_test_library(idle_cublas idle_cublas.c)
  target_compile_options(idle_cublas PRIVATE -Wno-unused-parameter)
  kernelc_add_test(cublas_test SOURCES cublas_test.cpp LIBRARIES kernelc_blas idle_cublas ptxsim)
  set_property(TEST cublas_test APPEND PROPERTY ENVIRONMENT KERNELC_BACKEND=sim:sm_80 KERNELC_FP64=int8)
endif()
