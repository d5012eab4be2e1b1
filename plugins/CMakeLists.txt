add_library(kernelc_plugin_abi INTERFACE)
target_include_directories(kernelc_plugin_abi INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

find_package(Boost 1.74 CONFIG REQUIRED)
find_package(tomlplusplus REQUIRED)

add_library(kernelc_plugin_loader STATIC manifest.cpp registry.cpp toml_table.cpp)
# With the standard filesystem library, Boost.DLL needs only headers.
target_compile_definitions(kernelc_plugin_loader PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(kernelc_plugin_loader
  PUBLIC kernelc_plugin_abi
  PRIVATE Boost::headers tomlplusplus::tomlplusplus fmt::fmt ${CMAKE_DL_LIBS})
