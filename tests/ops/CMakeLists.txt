# Every test runs on the CPU. On a simulated GPU, those marked `quick` for it run, and the rest are heavy.
function(add_ops_test backend extent)
  string(REPLACE ":" "_" name "ops_${backend}_${extent}")
  set(environment KERNELC_BACKEND=${backend} KERNELC_TEST_EXTENT=${extent})
  kernelc_add_pytest(${name} LABEL "${ARGN}" ARGUMENTS --ignore=${random_programs} --ignore=patterns
                     ENVIRONMENT ${environment})
  kernelc_add_pytest(random_${name} IN_PROCESS LABEL "${ARGN}" ARGUMENTS ${random_programs} patterns
                     ENVIRONMENT ${environment})
endfunction()

# It and patterns/ load the libraries into Python, where the others only run the command.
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

# It holds a copy of the runtime, which looks for the plugins and the simulator beside itself.
add_executable(leaves_test linear/leaves_test.cpp)
target_link_libraries(leaves_test PRIVATE GTest::gmock GTest::gtest_main kernelc_runtime_parts)
target_compile_options(leaves_test PRIVATE -O1)
set_target_properties(leaves_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_dependencies(leaves_test kernelc_plugins)
function(add_leaves_test name filter label)
  add_test(NAME leaves_${name} COMMAND leaves_test "--gtest_filter=${filter}")
  set_tests_properties(leaves_${name} PROPERTIES LABELS "${label}"
    ENVIRONMENT "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache;${ARGN}")
endfunction()
add_leaves_test(cpu * "" KERNELC_BACKEND=cpu)
add_leaves_test(cpu_portable * "" KERNELC_BACKEND=cpu KERNELC_CPU_PATH=portable)
if(KERNELC_HAS_CUDA)
  # The first two types are f64 and complex<f64>.
  add_leaves_test(sim_sm_90 "Leaves/0.*:Leaves/1.*" "" KERNELC_BACKEND=sim:sm_90)
  foreach(architecture IN ITEMS sm_80 sm_100 sm_120)
    add_leaves_test(sim_${architecture} "Leaves/*" heavy KERNELC_BACKEND=sim:${architecture} PTXSIM_SEED=1)
  endforeach()
endif()
