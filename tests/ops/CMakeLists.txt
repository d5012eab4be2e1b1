# Every test runs on the CPU. On a simulated GPU, those marked `quick` for it run, and the rest are heavy.
function(add_ops_test backend extent)
  string(REPLACE ":" "_" name "ops_${backend}_${extent}")
  set(environment KERNELC_BACKEND=${backend} KERNELC_TEST_EXTENT=${extent})
  kernelc_add_pytest(${name} LABEL "${ARGN}" ARGUMENTS --ignore=${random_programs} ENVIRONMENT ${environment})
  kernelc_add_pytest(random_${name} IN_PROCESS LABEL "${ARGN}" ARGUMENTS ${random_programs} ENVIRONMENT ${environment})
endfunction()

# It loads the libraries into Python, where the others run the command.
set(random_programs core/test_random_programs.py)
add_ops_test(cpu whole)
kernelc_add_pytest(random_ops_cpu_more IN_PROCESS LABEL heavy ARGUMENTS ${random_programs}
                   ENVIRONMENT KERNELC_BACKEND=cpu KERNELC_RANDOM_SEEDS=1000:6000)
if(KERNELC_HAS_CUDA)
  foreach(architecture sm_80 sm_89 sm_90 sm_100)
    add_ops_test(sim:${architecture} quick)
    add_ops_test(sim:${architecture} rest heavy)
  endforeach()
  # It runs sm_89's kernels, apart from their FP8 instruction.
  kernelc_add_pytest(ops_sim_sm_120_quick ARGUMENTS linear/test_matmul_cuda.py
                     ENVIRONMENT KERNELC_BACKEND=sim:sm_120 KERNELC_TEST_EXTENT=quick)
endif()

# What the command can't give: COO, entries in any order, and bad indices.
kernelc_add_test(patterns_test SOURCES sparse/patterns_test.cpp LIBRARIES fmt::fmt kernelc_compiler kernelc_runtime)
add_dependencies(patterns_test kernelc_plugins)
set_property(TEST patterns_test APPEND PROPERTY ENVIRONMENT KERNELC_BACKEND=cpu)
if(KERNELC_HAS_CUDA)
  add_test(NAME patterns_test_sim_sm_90 COMMAND patterns_test)
  set_tests_properties(patterns_test_sim_sm_90 PROPERTIES LABELS heavy
    ENVIRONMENT "KERNELC_BACKEND=sim:sm_90;KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endif()

if(KERNELC_HAS_CUDA)
  add_executable(casts_test core/casts_test.cpp)
  target_link_libraries(casts_test PRIVATE GTest::gtest_main fmt::fmt kernelc_compiler)
  target_include_directories(casts_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  add_dependencies(casts_test kernelc_plugins)
  # sm_80 casts to FP8 in software, and later GPUs in hardware.
  foreach(backend IN ITEMS cpu sim:sm_80 sim:sm_90)
    string(REPLACE "sim:" "" name casts_${backend})
    add_test(NAME ${name} COMMAND casts_test)
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "KERNELC_BACKEND=${backend};KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endforeach()
endif()
