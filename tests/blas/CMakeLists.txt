function(add_routines_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL" "ENVIRONMENT")
  kernelc_add_pytest(blas_routines_${name} IN_PROCESS LABEL "${test_LABEL}" ARGUMENTS test_routines.py
    ENVIRONMENT ${test_ENVIRONMENT})
endfunction()

add_routines_test(cpu ENVIRONMENT KERNELC_BACKEND=cpu)
add_routines_test(exact ENVIRONMENT KERNELC_BACKEND=cpu KERNELC_ACCURACY=exact)
add_routines_test(copies ENVIRONMENT KERNELC_BACKEND=toy "KERNELC_PLUGIN_PATH=${PROJECT_BINARY_DIR}/examples/plugin")
# With a faulty configuration, the plain loops compute.
add_routines_test(plain ENVIRONMENT KERNELC_FP64=faulty)
foreach(bits IN ITEMS 32 64)
  foreach(name IN ITEMS small_blas${bits} bare_blas${bits})
    kernelc_add_test_library(${name} small_blas.c)
    target_compile_definitions(${name} PRIVATE INTEGER=int${bits}_t)
    # Optimising would call its own dgemm_ directly.
    target_compile_options(${name} PRIVATE -O0 -Wno-unused-parameter)
  endforeach()
  target_compile_definitions(bare_blas${bits} PRIVATE BARE)
endforeach()
kernelc_add_test_library(early_product early_product.c)
kernelc_add_test_library(frail_cpu frail_cpu.c)
target_compile_definitions(frail_cpu PRIVATE CPU_PLUGIN="$<TARGET_FILE:kernelc_cpu>")
target_link_libraries(frail_cpu PRIVATE kernelc_plugin_abi ${CMAKE_DL_LIBS})
kernelc_add_pytest(blas_preloaded ARGUMENTS test_preloaded.py)
kernelc_add_pytest(blas_real_libraries ARGUMENTS test_real_libraries.py test_recovery.py)
kernelc_add_pytest(blas_wheels ARGUMENTS test_wheels.py -k "not right_on_a_b300")
kernelc_add_pytest(blas_wheels_simulated LABEL heavy ARGUMENTS test_wheels.py -k right_on_a_b300)
# Each of LAPACK's testers makes millions of calls, on one core.
foreach(letter IN ITEMS d z)
  kernelc_add_pytest(blas_lapack_${letter} LABEL heavy
    ARGUMENTS "test_lapack.py::test_the_linear_equation_tester[${letter}]")
endforeach()
kernelc_add_pytest(blas_scalapack_and_hpl LABEL heavy ARGUMENTS test_lapack.py -k "not linear_equation")

if(KERNELC_HAS_CUDA)
  add_routines_test(sim_sm_90 LABEL heavy ENVIRONMENT KERNELC_BACKEND=sim:sm_90 KERNELC_FP64=int8)
endif()

if(KERNELC_HAS_CUDA AND TARGET CUDA::cublas)
  kernelc_add_test_library(idle_cublas idle_cublas.c)
  target_compile_options(idle_cublas PRIVATE -Wno-unused-parameter)
  kernelc_add_test(cublas_test SOURCES cublas_lt_test.cpp cublas_routines_test.cpp cublas_test.cpp
    LIBRARIES kernelc_blas idle_cublas ptxsim CUDA::cublasLt)
  set_property(TEST cublas_test APPEND PROPERTY ENVIRONMENT KERNELC_BACKEND=sim:sm_80 KERNELC_FP64=int8)
endif()
