# Every build of the tests compiles the targets, so that they are linted. Only `make fuzz` links them.
add_library(fuzz_targets OBJECT targets.cpp)
target_link_libraries(fuzz_targets PUBLIC kernelc_formats kernelc_runtime_parts)

if(KERNELC_SANITIZE MATCHES fuzzer)
  add_executable(kernelc-fuzz)
  target_link_libraries(kernelc-fuzz PRIVATE fuzz_targets kernelc_runtime_parts)
  target_link_options(kernelc-fuzz PRIVATE -fsanitize=fuzzer -static-libsan)
endif()
