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

# Most of a file's time, in the compiler and in clang-tidy, goes to its headers. So a target's files are compiled in
# batches, and a file's private names must be unique in its target. -DCMAKE_UNITY_BUILD=OFF compiles each file alone.
option(CMAKE_UNITY_BUILD "Compile each target's files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

# Results are specified to the bit, so the compiler may not fuse a multiply with an add on its own.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)
include_directories("${PROJECT_SOURCE_DIR}")

# The build tree has the shape of an installed one, and can be moved.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(KERNELC_PLUGIN_DIR "${PROJECT_BINARY_DIR}/lib/kernelc/plugins")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Hides every symbol of a shared library but those that match the pattern.
function(kernelc_export_only target pattern)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}" "LINKER:--no-undefined")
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
endfunction()
add_custom_target(kernelc_plugins)

# One GoogleTest program, and one CTest entry. It runs with a cache of its own, so that a user's is left alone.
function(kernelc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main ${test_LIBRARIES})
  # GoogleTest's macros take three times as long to compile at -O2.
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
endfunction()
