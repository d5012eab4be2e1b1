# The examples that are projects of their own are built here too, so that they are linted. tests/sdk builds them
# against an installed tree.
add_library(kernelc::runtime ALIAS kernelc_runtime)
add_library(kernelc::compiler ALIAS kernelc_compiler)
add_library(kernelc::plugin ALIAS kernelc_plugin_abi)
add_subdirectory(sdk)
add_subdirectory(plugin)

add_test(NAME example_gemm
  COMMAND kernelc run "${CMAKE_CURRENT_SOURCE_DIR}/gemm.ir" random:90x70 random:70x50 --fp64 int8 --check)
add_test(NAME example_residual
  COMMAND kernelc run "${CMAKE_CURRENT_SOURCE_DIR}/residual.ir" a=random:300x300 x=random:300x8 b=random:300x8 --check)
