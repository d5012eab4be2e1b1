# The kernels' source goes into each plugin, so that compiling at run time needs only NVRTC.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cuh)
add_custom_command(OUTPUT embedded_sources.cpp
  COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}" "-DFILES=${kernels}"
          "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp" -P "${CMAKE_CURRENT_SOURCE_DIR}/embed_sources.cmake"
  DEPENDS embed_sources.cmake ${kernels} DEPFILE embedded_sources.cpp.d
  COMMENT "Embedding the CUDA kernels' source" VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS host/*.cpp ops/*.cpp)
add_library(kernelc_cuda STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded_sources.cpp")
kernelc_precompile_headers(kernelc_cuda)
target_link_libraries(kernelc_cuda PUBLIC kernelc_backend_common PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(kernelc_cuda SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_compile_definitions(kernelc_cuda PRIVATE XXH_INLINE_ALL)
# Only the toolkit's headers are used: its libraries are opened at run time.
target_include_directories(kernelc_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
get_target_property(nvrtc_library CUDA::nvrtc IMPORTED_LOCATION)
cmake_path(GET nvrtc_library PARENT_PATH nvrtc_folder)
set_source_files_properties(host/jit/nvrtc_search.cpp PROPERTIES COMPILE_DEFINITIONS
  "KERNELC_NVRTC_MAJOR=${CUDAToolkit_VERSION_MAJOR};KERNELC_NVRTC_FOLDER=\"${nvrtc_folder}\"")

foreach(plugin IN ITEMS sm80 sm89 sm90 sm100)
  kernelc_add_plugin(${plugin} MANIFEST ${plugin}/${plugin}.toml SOURCES ${plugin}/plugin.cpp LIBRARIES kernelc_cuda)
endforeach()
