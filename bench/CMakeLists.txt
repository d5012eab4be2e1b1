find_package(benchmark REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

execute_process(
  COMMAND "${KERNELC_PYTHON}" -c "import scipy_openblas32 as b; print(b.get_lib_dir() + '/' + b.get_library(True))"
  OUTPUT_VARIABLE openblas_library OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE openblas_missing ERROR_QUIET)
if(openblas_missing)
  message(NOTICE "kernelc: ${KERNELC_PYTHON} lacks scipy-openblas32, so the CPU benchmarks are not built")
else()
  add_library(kernelc_bench_openblas STATIC openblas.cpp)
  target_compile_definitions(kernelc_bench_openblas PRIVATE KERNELC_OPENBLAS="${openblas_library}")
  target_link_libraries(kernelc_bench_openblas PUBLIC
    kernelc_compiler benchmark::benchmark fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  add_executable(kernelc-bench-cpu cpu_gemm.cpp int8_peak.cpp)
  add_executable(kernelc-bench-cpu-matmul cpu_matmul.cpp)
  add_executable(kernelc-bench-cpu-small cpu_small.cpp)
  add_executable(kernelc-bench-cpu-factorizations cpu_factorizations.cpp)
  foreach(program IN ITEMS cpu cpu-matmul cpu-small cpu-factorizations)
    target_link_libraries(kernelc-bench-${program} PRIVATE kernelc_bench_openblas)
    add_dependencies(kernelc-bench-${program} kernelc_cpu)
  endforeach()
endif()

add_executable(kernelc-bench-cpu-exprs exprs/main.cpp exprs/loops.cpp)
kernelc_file_options("-O3;-march=native;-ffast-math;-fopenmp-simd" exprs/loops.cpp)
target_link_libraries(kernelc-bench-cpu-exprs PRIVATE
  kernelc_compiler benchmark::benchmark fmt::fmt nlohmann_json::nlohmann_json)
add_dependencies(kernelc-bench-cpu-exprs kernelc_cpu)

if(KERNELC_HAS_CUDA AND TARGET CUDA::cublas AND TARGET CUDA::cusolver)
  add_executable(kernelc-bench-gpu gpu/cublas.cpp gpu/cusolver.cpp gpu/factorizations.cpp gpu/main.cpp gpu/products.cpp)
  target_link_libraries(kernelc-bench-gpu PRIVATE
    kernelc_compiler benchmark::benchmark fmt::fmt nlohmann_json::nlohmann_json CUDA::cublas CUDA::cublasLt CUDA::cudart
    ${CMAKE_DL_LIBS})
  add_dependencies(kernelc-bench-gpu kernelc_plugins)
endif()
