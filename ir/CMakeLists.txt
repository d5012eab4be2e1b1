include(Mlir)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}/ir")
set(tables "")
foreach(part IN ITEMS dialect attrdef typedef op)
  foreach(half IN ITEMS decls defs)
    list(APPEND tables "${generated}/ir/${part}_${half}.inc")
    kernelc_tablegen("${generated}/ir/${part}_${half}.inc" -gen-${part}-${half} ops/linear/ops.td
                     dialect/dialect.td ops/ozaki/lowered_ops.td)
  endforeach()
endforeach()
# A family of ops has NAME_ops.td, .hpp and .cpp, so that a change to it rebuilds only its users.
file(GLOB_RECURSE families CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_ops.td)
list(REMOVE_ITEM families ops/ozaki/lowered_ops.td)
foreach(family IN LISTS families)
  cmake_path(GET family STEM name)
  foreach(half IN ITEMS decls defs)
    list(APPEND tables "${generated}/ir/${name}_${half}.inc")
    kernelc_tablegen("${generated}/ir/${name}_${half}.inc" -gen-op-${half} ${family} dialect/dialect.td)
  endforeach()
endforeach()
add_custom_target(kernelc_ir_tables DEPENDS ${tables})

# What needs no MLIR.
set(plain dialect/text_limits.cpp fusion/fused_expr.cpp interfaces/cost_text.cpp
          interfaces/shapes.cpp lowering/builder_state.cpp)
file(GLOB costs CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" cost/*.cpp)
list(APPEND plain ${costs})
add_library(kernelc_ir_base STATIC ${plain})
target_link_libraries(kernelc_ir_base PUBLIC kernelc_numerics kernelc_plan fmt::fmt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(REMOVE_ITEM sources ${plain})
add_library(kernelc_ir STATIC ${sources})
add_dependencies(kernelc_ir kernelc_ir_tables)
target_include_directories(kernelc_ir SYSTEM PUBLIC "${generated}")
target_link_libraries(kernelc_ir PUBLIC kernelc_ir_base kernelc_mlir)
# g++ 12 sees an uninitialised read that isn't there in the generated attribute parser.
target_compile_options(kernelc_ir PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")
