# The simulator's tests. Their kernels are compiled by NVRTC as they run.

add_library(ptxsim_rig STATIC rig.cpp)
target_link_libraries(ptxsim_rig PUBLIC ptxsim GTest::gmock PRIVATE CUDA::nvrtc)
# CMake's NVRTC target names the driver too, which this machine may lack.
target_link_options(ptxsim_rig INTERFACE LINKER:--as-needed)
target_compile_definitions(ptxsim_rig PRIVATE PTXSIM_SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(ptxsim_rig PRIVATE -O1)

kernelc_add_test(ptxsim_test
  SOURCES cluster_test.cpp cooperative_test.cpp driver_test.cpp fault_test.cpp global_race_test.cpp graph_test.cpp
          im2col_test.cpp instruction_test.cpp mma_test.cpp ordinary_test.cpp pair_test.cpp pipeline_test.cpp
          recorded_test.cpp
  LIBRARIES ptxsim_rig)

# Checks against other people's compilers and layouts. Only running them needs tools/setup/requirements-proofs.txt.
kernelc_add_test(ptxsim_proofs SOURCES proofs/cute_test.cpp proofs/triton_test.cpp LIBRARIES ptxsim_rig)
target_compile_definitions(ptxsim_proofs PRIVATE
  KERNELC_PYTHON="${KERNELC_PYTHON}" PTXSIM_PROOFS="${CMAKE_CURRENT_SOURCE_DIR}/proofs" HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  PTXSIM_GENERATED="${CMAKE_CURRENT_BINARY_DIR}/generated" CUDA_INCLUDE="${CUDAToolkit_TARGET_DIR}/include")
set_tests_properties(ptxsim_proofs PROPERTIES LABELS proofs)
# Nearly all the time goes to compiling CuTe three times, so the later two have an entry that can run meanwhile.
set_property(TEST ptxsim_proofs APPEND PROPERTY ENVIRONMENT "GTEST_FILTER=-Cute.Tcgen05*:CuteClusters.*")
add_test(NAME ptxsim_proofs_tcgen05 COMMAND ptxsim_proofs --gtest_filter=Cute.Tcgen05*:CuteClusters.*)
set_tests_properties(ptxsim_proofs_tcgen05 PROPERTIES LABELS proofs)
