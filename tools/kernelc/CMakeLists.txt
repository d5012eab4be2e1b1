# The reference of --check needs nothing else of the product. It is an object library, because nothing refers to
# an op's file: it registers itself.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS check/*.cpp)
add_library(kernelc_check OBJECT ${sources})
kernelc_precompile_headers(kernelc_check)
target_compile_options(kernelc_check PRIVATE -fopenmp-simd)
target_link_libraries(kernelc_check PUBLIC kernelc_formats Threads::Threads PRIVATE nlohmann_json::nlohmann_json)

file(GLOB_RECURSE programs CONFIGURE_DEPENDS conformance/ops/*.ir)
add_custom_command(OUTPUT test_programs.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${programs}" "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/test_programs.cpp"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/conformance/embed_programs.cmake"
  DEPENDS conformance/embed_programs.cmake ${programs}
  COMMENT "Embedding the conformance programs" VERBATIM)

find_package(CLI11 REQUIRED)
add_executable(kernelc arguments.cpp calibrate.cpp execution.cpp model.cpp outputs.cpp state_file.cpp summary.cpp
  terminal.cpp commands/compile.cpp commands/run.cpp commands/upgrade.cpp
  conformance/cases.cpp conformance/guarded.cpp conformance/trial.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/test_programs.cpp")
kernelc_precompile_headers(kernelc nlohmann/json.hpp)
# These parse options and print JSON. Optimising them would only lengthen the build.
add_library(kernelc_printing OBJECT main.cpp plot.cpp report.cpp commands/bench.cpp commands/check_plugin.cpp
  commands/describe.cpp commands/explain.cpp commands/sweep.cpp conformance/refusals.cpp)
kernelc_precompile_headers(kernelc_printing nlohmann/json.hpp)
target_compile_options(kernelc_printing PRIVATE -O0)
foreach(target IN ITEMS kernelc kernelc_printing)
  target_link_libraries(${target} PRIVATE
    kernelc_check kernelc_compiler kernelc_formats kernelc_plugin_abi CLI11::CLI11 nlohmann_json::nlohmann_json
    ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(kernelc PRIVATE kernelc_printing)
add_dependencies(kernelc kernelc_plugins)
