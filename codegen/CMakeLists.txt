# What needs no MLIR.
add_library(kernelc_planning STATIC
  calibration.cpp cost_model.cpp draft.cpp function_builder.cpp layouts.cpp liveness.cpp overlap.cpp placement.cpp
  plan_cost.cpp recipes.cpp versions.cpp)
target_link_libraries(kernelc_planning PUBLIC kernelc_ir_base)

# From text to plans. It reaches plugins only through what its caller lends it.
file(GLOB lowerings CONFIGURE_DEPENDS lower*.cpp)
add_library(kernelc_pipeline STATIC open_ops.cpp pipeline.cpp ${lowerings})
target_link_libraries(kernelc_pipeline PUBLIC kernelc_planning PRIVATE kernelc_ir)
target_include_directories(kernelc_pipeline PUBLIC "${PROJECT_SOURCE_DIR}/runtime/include" "${DLPACK_INCLUDE_DIR}")

add_library(kernelc_compiler SHARED compiler.cpp)
target_include_directories(kernelc_compiler PUBLIC include)
target_link_libraries(kernelc_compiler PUBLIC kernelc_runtime PRIVATE kernelc_pipeline)
kernelc_export_only(kernelc_compiler "kc_*")
