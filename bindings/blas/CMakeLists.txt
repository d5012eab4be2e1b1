file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_blas SHARED ${sources})
target_link_libraries(kernelc_blas PRIVATE kernelc_compiler fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
kernelc_export_only(kernelc_blas "d*_; d*_64; z*_; z*_64; cblas_*; scipy_*; cublas*")
add_dependencies(kernelc_blas kernelc_plugins)
if(KERNELC_SANITIZE)
  # Without the real libraries' headers, their handles and enumerations go by other types.
  target_compile_options(kernelc_blas PRIVATE -fno-sanitize=function)
endif()
