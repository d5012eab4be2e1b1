find_package(ZLIB REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_formats STATIC ${sources})
kernelc_precompile_headers(kernelc_formats)
target_link_libraries(kernelc_formats
  PUBLIC fmt::fmt kernelc_plugin_abi
  PRIVATE kernelc_numerics nlohmann_json::nlohmann_json PkgConfig::libzip ZLIB::ZLIB)
