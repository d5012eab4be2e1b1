file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_backend_common STATIC ${sources})
kernelc_precompile_headers(kernelc_backend_common)
target_link_libraries(kernelc_backend_common PUBLIC kernelc_plan_ops kernelc_numerics fmt::fmt)
