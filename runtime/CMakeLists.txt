find_package(spdlog REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(READ config/devices.toml device_table)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS config/devices.toml)
file(CONFIGURE OUTPUT devices.toml.inc CONTENT "R\"toml(@device_table@)toml\"\n" @ONLY)

# The runtime's parts, apart from the library so that tests can reach them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_runtime_parts OBJECT ${sources})
kernelc_precompile_headers(kernelc_runtime_parts)
target_include_directories(kernelc_runtime_parts
  PUBLIC include "${DLPACK_INCLUDE_DIR}"
  PRIVATE "${CMAKE_CURRENT_BINARY_DIR}" "${XXHASH_INCLUDE_DIR}")
target_compile_definitions(kernelc_runtime_parts PRIVATE XXH_INLINE_ALL KERNELC_VERSION="${PROJECT_VERSION}")
target_link_libraries(kernelc_runtime_parts
  PUBLIC kernelc_plan kernelc_plugin_loader fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::libzip)

if(KERNELC_HAS_CUDA)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  target_include_directories(kernelc_runtime_parts SYSTEM PRIVATE "${NVTX_INCLUDE_DIR}")
  target_compile_definitions(kernelc_runtime_parts PRIVATE KERNELC_HAS_NVTX)
endif()

add_library(kernelc_runtime SHARED)
set_target_properties(kernelc_runtime PROPERTIES OUTPUT_NAME kernelc)
target_include_directories(kernelc_runtime PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>")
target_link_libraries(kernelc_runtime PRIVATE kernelc_runtime_parts)
kernelc_export_only(kernelc_runtime "kc_*")
