find_package(OpenMP REQUIRED COMPONENTS CXX)

# Compiles the vector kernels over simd/<layer>.hpp into the namespace kernelc::cpu::<path>. Further arguments are
# compiler options. Every build type optimises, so that no inline function that other paths share is left out of line.
function(kernelc_add_cpu_path path layer)
  add_library(kernelc_cpu_${path} OBJECT "${PROJECT_SOURCE_DIR}/backends/cpu/simd/kernels.cpp")
  target_compile_definitions(kernelc_cpu_${path} PRIVATE KC_PATH=${path} KC_LAYER="backends/cpu/simd/${layer}.hpp")
  target_compile_options(kernelc_cpu_${path} PRIVATE -O2 ${ARGN})
  target_link_libraries(kernelc_cpu_${path} PRIVATE kernelc_plugin_abi)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/plugin.cpp$")
add_library(kernelc_cpu_core STATIC ${sources})
target_link_libraries(kernelc_cpu_core PUBLIC kernelc_backend_common OpenMP::OpenMP_CXX)

kernelc_add_cpu_path(portable portable)
target_link_libraries(kernelc_cpu_core PRIVATE kernelc_cpu_portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  kernelc_add_cpu_path(avx2 avx2 -mavx2 -mfma -mtune=haswell)
  kernelc_add_cpu_path(avx512 avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni -mfma
                       -mtune=icelake-server)
  target_link_libraries(kernelc_cpu_core PRIVATE kernelc_cpu_avx2 kernelc_cpu_avx512)
endif()

kernelc_add_plugin(cpu MANIFEST cpu.toml SOURCES plugin.cpp LIBRARIES kernelc_cpu_core)
