find_package(OpenMP REQUIRED COMPONENTS CXX)

# Compiles vector kernels over simd/<layer>.hpp into the namespace kernelc::cpu::<path>. Further arguments are
# compiler options. Every build type optimises, so that no inline function that other paths share is left out of line.
function(kernelc_add_cpu_path path layer sources)
  add_library(kernelc_cpu_${path} OBJECT ${sources})
  target_compile_definitions(kernelc_cpu_${path} PRIVATE KC_PATH=${path} KC_LAYER="backends/cpu/simd/${layer}.hpp")
  target_compile_options(kernelc_cpu_${path} PRIVATE -O2 ${ARGN})
  target_link_libraries(kernelc_cpu_${path} PRIVATE kernelc_plan_ops)
endfunction()

file(GLOB_RECURSE sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.cpp)
set(vector_sources ${sources})
list(FILTER vector_sources INCLUDE REGEX "(^|/)simd/")
list(REMOVE_ITEM sources plugin.cpp ${vector_sources})
add_library(kernelc_cpu_core STATIC ${sources})
kernelc_precompile_headers(kernelc_cpu_core)
target_link_libraries(kernelc_cpu_core PUBLIC kernelc_backend_common OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

kernelc_add_cpu_path(portable portable "${vector_sources}")
target_link_libraries(kernelc_cpu_core PRIVATE kernelc_cpu_portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  kernelc_add_cpu_path(avx2 avx2 "${vector_sources}" -mavx2 -mfma -mf16c -mtune=haswell)
  kernelc_add_cpu_path(avx512 avx512 "${vector_sources}" -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni
                       -mfma -mtune=icelake-server)
  target_link_libraries(kernelc_cpu_core PRIVATE kernelc_cpu_avx2 kernelc_cpu_avx512)
endif()

kernelc_add_plugin(cpu MANIFEST cpu.toml SOURCES plugin.cpp LIBRARIES kernelc_cpu_core)
