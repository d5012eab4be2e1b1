# What needs no MLIR.
file(GLOB sources CONFIGURE_DEPENDS cost/*.cpp memory/*.cpp)
add_library(kernelc_planning STATIC ${sources} quantize/calibration.cpp quantize/recipes.cpp versions.cpp)
target_link_libraries(kernelc_planning PUBLIC kernelc_ir_base PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(kernelc_planning PUBLIC "${PROJECT_SOURCE_DIR}/runtime/include" "${DLPACK_INCLUDE_DIR}")
# It only writes JSON. Optimising it would lengthen the build.
set_source_files_properties(cost/explain.cpp PROPERTIES COMPILE_OPTIONS -O0)

# From text to plans. It reaches plugins only through what its caller lends it.
add_library(kernelc_pipeline STATIC lower_function.cpp pipeline.cpp quantize/open_ops.cpp support.cpp)
target_link_libraries(kernelc_pipeline PUBLIC kernelc_planning PRIVATE kernelc_ir)

add_library(kernelc_compiler SHARED api/compiler.cpp)
target_include_directories(kernelc_compiler PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(kernelc_compiler PUBLIC kernelc_runtime PRIVATE kernelc_pipeline)
kernelc_export_only(kernelc_compiler "kc_*")
