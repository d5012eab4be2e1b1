# The simulator: a stand-in for libcuda.so.1 that interprets PTX.

add_library(ptxsim SHARED
  decode/decoder.cpp decode/ranking.cpp decode/symbols.cpp decode/translate.cpp
  device/machine.cpp device/memory.cpp
  driver/devices.cpp driver/entry_points.cpp driver/extras.cpp driver/graphs.cpp driver/kernels.cpp driver/profile.cpp
  driver/memory.cpp driver/modules.cpp driver/simulator.cpp driver/streams.cpp driver/tensor_maps.cpp
  execute/access.cpp execute/block.cpp execute/cluster.cpp execute/launch.cpp execute/races.cpp
  execute/global_history.cpp execute/global_races.cpp execute/releases.cpp execute/warp.cpp
  isa/atomic.cpp isa/barrier.cpp isa/bits.cpp isa/compare.cpp isa/convert.cpp isa/copy.cpp isa/floating.cpp
  isa/integer.cpp isa/lanewise.cpp isa/memory.cpp isa/narrow_float.cpp isa/opcodes.cpp isa/warp_wide.cpp
  isa/bulk_copy.cpp isa/cluster.cpp isa/mbarrier.cpp
  isa/tensor/mma.cpp isa/tensor/shared_operand.cpp isa/tensor/tcgen05.cpp isa/tensor/tcgen05_allocation.cpp
  isa/tensor/tcgen05_mma.cpp isa/tensor/tensor_core.cpp isa/tensor/tensor_memory.cpp isa/tensor/wgmma.cpp
  ptx/cubin.cpp ptx/lexer.cpp ptx/parser.cpp)
kernelc_precompile_headers(ptxsim)
target_include_directories(ptxsim SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(ptxsim PRIVATE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# Registers are reinterpreted freely and their arithmetic wraps. The rest lets the loops over lanes vectorise.
target_compile_options(ptxsim PRIVATE
  -O3 -fno-strict-aliasing -fwrapv -fno-math-errno -fno-trapping-math -fopenmp-simd)
# Instructions run under their own rounding mode. Without this, Clang converts an unsigned 0 to -0 when rounding down.
target_compile_options(ptxsim PRIVATE $<$<CXX_COMPILER_ID:Clang>:-frounding-math>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(PTXSIM_MARCH x86-64-v3 CACHE STRING "The -march of the simulator; x86-64 for a processor without AVX2")
  target_compile_options(ptxsim PRIVATE -march=${PTXSIM_MARCH})
endif()
# Every product in this file is exact, so fusing it changes nothing.
kernelc_file_options(-ffp-contract=fast isa/tensor/tensor_core.cpp)
kernelc_file_options(-O1 driver/extras.cpp driver/profile.cpp ptx/parser.cpp)

# cuda.h declares the entry points without a visibility, so the version script alone chooses what is exported.
# -Bsymbolic keeps calls between them inside the library when the real driver is loaded too.
set_target_properties(ptxsim PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(ptxsim PRIVATE -fno-semantic-interposition)
target_link_options(ptxsim PRIVATE "LINKER:-Bsymbolic")
kernelc_export_only(ptxsim "cu*; ptxsim_*")

# With this folder on LD_LIBRARY_PATH, a program that opens the real driver gets the simulator.
file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ptxsim")
file(CREATE_LINK ../libptxsim.so "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ptxsim/libcuda.so.1" SYMBOLIC)
