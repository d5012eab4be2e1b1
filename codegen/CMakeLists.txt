# From text to plans. It reaches plugins only through what its caller lends it. Its headers show no MLIR to the API.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(FILTER sources EXCLUDE REGEX "^api/")
add_library(kernelc_pipeline STATIC ${sources})
target_include_directories(kernelc_pipeline PUBLIC "${PROJECT_SOURCE_DIR}/runtime/include" "${DLPACK_INCLUDE_DIR}")
target_link_libraries(kernelc_pipeline PUBLIC kernelc_ir_base PRIVATE kernelc_ir nlohmann_json::nlohmann_json)
target_precompile_headers(kernelc_pipeline REUSE_FROM kernelc_ir_objects)
# It only writes JSON. Optimising it would lengthen the build.
kernelc_file_options(-O0 cost/explain.cpp)

add_library(kernelc_compiler SHARED api/compiler.cpp)
target_include_directories(kernelc_compiler PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(kernelc_compiler PUBLIC kernelc_runtime PRIVATE kernelc_pipeline)
kernelc_export_only(kernelc_compiler "kc_*")
