# Compiler settings, the layout of the build tree, and the helpers that every folder uses.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Results are specified to the bit, so the compiler may not fuse a multiply with an add on its own.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
include_directories("${PROJECT_SOURCE_DIR}")

if(KERNELC_SANITIZE)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "KERNELC_SANITIZE needs Clang, whose OpenMP tells a sanitizer how its threads are ordered")
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
  add_compile_options(-fsanitize=${KERNELC_SANITIZE} -fno-sanitize-recover=all -g1)
  string(REGEX REPLACE "^(a|t).*" "libclang_rt.\\1san-${CMAKE_SYSTEM_PROCESSOR}.so" runtime ${KERNELC_SANITIZE})
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=${runtime}
                  OUTPUT_VARIABLE KERNELC_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET KERNELC_SANITIZER_RUNTIME PARENT_PATH runtime_folder)
  # A shared runtime can be preloaded into Python.
  add_link_options(-fsanitize=${KERNELC_SANITIZE} -shared-libsan "LINKER:-rpath,${runtime_folder}")
endif()

# The build tree has the shape of an installed one, and can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(KERNELC_PLUGIN_DIR "${PROJECT_BINARY_DIR}/lib/kernelc/plugins")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
# For dependencies outside the system's folders, such as conda's.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(KERNELC_WHEEL)
  set(KERNELC_ROOT kernelc/sdk/)
endif()

# Most of a file's time goes to its headers, so a target of many files compiles the common ones once. Further
# arguments are headers of other libraries. The project's own stay out, so that editing one rebuilds only its users.
function(kernelc_precompile_headers target)
  set(headers algorithm array bit chrono cmath filesystem functional map memory numeric optional ranges set span string
              variant vector fmt/format.h fmt/ranges.h ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# Gives files compiler options of their own, which the target's precompiled headers would not fit.
function(kernelc_file_options options)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${options}" SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# As install(TARGETS ...) for one target. CMake would otherwise pad its RUNPATH in the build tree with empty entries,
# which the loader takes for the working directory.
function(kernelc_install_target target)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} ${ARGN})
endfunction()

# Hides every symbol of a shared library but those that match the pattern.
function(kernelc_export_only target pattern)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  # libFuzzer's callbacks are in the program.
  if(NOT KERNELC_SANITIZE MATCHES fuzzer)
    target_link_options(${target} PRIVATE "LINKER:--no-undefined")
  endif()
endfunction()

# Builds libkernelc_<name>.so from SOURCES and puts it, with its MANIFEST, where the runtime looks for plugins.
function(kernelc_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "MANIFEST" "SOURCES;LIBRARIES")
  add_library(kernelc_${name} MODULE ${plugin_SOURCES})
  target_link_libraries(kernelc_${name} PRIVATE kernelc_plugin_abi ${plugin_LIBRARIES})
  set_target_properties(kernelc_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${KERNELC_PLUGIN_DIR}")
  kernelc_export_only(kernelc_${name} kc_plugin_entry)
  configure_file("${plugin_MANIFEST}" "${KERNELC_PLUGIN_DIR}/${name}.toml" COPYONLY)
  add_dependencies(kernelc_plugins kernelc_${name})
  kernelc_install_target(kernelc_${name} DESTINATION "${KERNELC_ROOT}lib/kernelc/plugins")
  install(FILES "${KERNELC_PLUGIN_DIR}/${name}.toml" DESTINATION "${KERNELC_ROOT}lib/kernelc/plugins")
endfunction()
add_custom_target(kernelc_plugins)

# One GoogleTest program, and one CTest entry. It runs with a cache of its own, so that a user's is left alone.
function(kernelc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main ${test_LIBRARIES})
  # GoogleTest's macros take three times as long to compile at -O2.
  target_compile_options(${name} PRIVATE -O1)
  list(LENGTH test_SOURCES count)
  if(count GREATER 3)
    kernelc_precompile_headers(${name} gmock/gmock.h random)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endfunction()

# One CTest entry that runs pytest, with the build tree as KERNELC_BUILD and its Python package importable.
# IN_PROCESS says that Python itself loads kernelc's libraries.
function(kernelc_add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 test "IN_PROCESS" "LABEL;PYTHON" "ARGUMENTS;ENVIRONMENT")
  if(NOT test_PYTHON)
    set(test_PYTHON "${KERNELC_PYTHON}")
  endif()
  add_test(NAME ${name} COMMAND "${test_PYTHON}" -B -m pytest -q -p no:cacheprovider ${test_ARGUMENTS}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set(environment "KERNELC_BUILD=${PROJECT_BINARY_DIR}" "KERNELC_BINARY=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kernelc"
      "PYTHONPATH=${PROJECT_BINARY_DIR}/python" "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache"
      "KERNELC_SANITIZE=${KERNELC_SANITIZE}" ${test_ENVIRONMENT})
  if(KERNELC_SANITIZE AND test_IN_PROCESS)
    # Python never frees much of its own memory.
    list(APPEND environment "LD_PRELOAD=${KERNELC_SANITIZER_RUNTIME} libstdc++.so.6" LSAN_OPTIONS=detect_leaks=0)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABEL}" ENVIRONMENT "${environment}")
endfunction()

# A library that only tests load. It stays in its folder of the build tree.
function(kernelc_add_test_library name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" C_VISIBILITY_PRESET default)
  if(KERNELC_HAS_CUDA)
    target_include_directories(${name} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  endif()
endfunction()
