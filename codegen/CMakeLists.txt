# What needs no MLIR.
add_library(kernelc_planning STATIC
  calibration.cpp cost_model.cpp draft.cpp explain.cpp function_builder.cpp layouts.cpp liveness.cpp overlap.cpp
  placement.cpp plan_cost.cpp plan_shapes.cpp recipes.cpp versions.cpp)
target_link_libraries(kernelc_planning PUBLIC kernelc_ir_base PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(kernelc_planning PUBLIC "${PROJECT_SOURCE_DIR}/runtime/include" "${DLPACK_INCLUDE_DIR}")
# It only writes JSON. Optimising it would lengthen the build.
set_source_files_properties(explain.cpp PROPERTIES COMPILE_OPTIONS -O0)

# From text to plans. It reaches plugins only through what its caller lends it.
file(GLOB lowerings CONFIGURE_DEPENDS lower*.cpp)
add_library(kernelc_pipeline STATIC host_arithmetic.cpp open_ops.cpp pipeline.cpp support.cpp ${lowerings})
target_link_libraries(kernelc_pipeline PUBLIC kernelc_planning PRIVATE kernelc_ir)

add_library(kernelc_compiler SHARED compiler.cpp)
target_include_directories(kernelc_compiler PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(kernelc_compiler PUBLIC kernelc_runtime PRIVATE kernelc_pipeline)
kernelc_export_only(kernelc_compiler "kc_*")
