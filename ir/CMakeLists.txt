# Every .td and .cpp file of this folder is found here, and every op and pass registers itself. There is no list.
include(Mlir)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(tables "")

# Types and attributes belong to the dialect's class, so each family's types.td goes into one file.
file(GLOB type_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ops/*/types.td)
list(TRANSFORM type_files REPLACE ".+" "include \"\\0\"\n")
string(JOIN "" type_includes ${type_files})
set(all_types "${generated}/ir/dialect/all_types.td")
file(CONFIGURE OUTPUT "${all_types}" CONTENT "${type_includes}")

foreach(half IN ITEMS decls defs)
  foreach(dialect IN ITEMS kc kcl)
    kernelc_tablegen(tables "${generated}/ir/dialect/${dialect}.${half}.inc" dialect/dialect.td
                     -gen-dialect-${half} -dialect=${dialect})
  endforeach()
  foreach(part IN ITEMS attrdef typedef)
    kernelc_tablegen(tables "${generated}/ir/dialect/${part}.${half}.inc" "${all_types}"
                     -gen-${part}-${half} -${part}s-dialect=kc)
  endforeach()
  kernelc_tablegen(tables "${generated}/ir/interfaces/op_interfaces.${half}.inc" interfaces/op_interfaces.td
                   -gen-op-interface-${half})
endforeach()

# NAME.td gives NAME.td.hpp and NAME.td.cpp.
file(GLOB_RECURSE declarations CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ops/*.td)
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
set(generator "${PROJECT_SOURCE_DIR}/tools/generate/ir_ops.py")
set(op_sources "")
foreach(file IN LISTS declarations ITEMS dialect/options.td)
  set(stem "${generated}/ir/${file}")
  foreach(half IN ITEMS decls defs)
    kernelc_tablegen(tables "${stem}.${half}.inc" ${file} -gen-op-${half})
  endforeach()
  add_custom_command(OUTPUT "${stem}.hpp" "${stem}.cpp"
    COMMAND "${KERNELC_HOST_PYTHON}" -B "${generator}" --tblgen "${KERNELC_LLVM_TBLGEN}" ${includes}
            --output "${stem}" "${CMAKE_CURRENT_SOURCE_DIR}/${file}"
    DEPENDS ${file} dialect/attributes.td dialect/op.td dialect/options.td "${stem}.defs.inc" "${generator}" VERBATIM)
  list(APPEND tables "${stem}.hpp")
  list(APPEND op_sources "${stem}.cpp")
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
add_library(kernelc_ir_objects STATIC ${sources} ${op_sources})
add_dependencies(kernelc_ir_objects kernelc_ir_tables)
kernelc_precompile_headers(kernelc_ir_objects mlir/Bytecode/BytecodeOpInterface.h mlir/Dialect/Arith/IR/Arith.h
                           mlir/Dialect/Func/IR/FuncOps.h mlir/Dialect/Tensor/IR/Tensor.h mlir/Pass/Pass.h)
target_include_directories(kernelc_ir_objects SYSTEM PUBLIC "${generated}")
target_link_libraries(kernelc_ir_objects PUBLIC kernelc_ir_base kernelc_mlir)
# g++ 12 sees an uninitialised read that isn't there in the generated attribute parser.
target_compile_options(kernelc_ir_objects PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

# Nothing refers to a file that registers an op or a pass, so the linker must be told to keep it.
add_library(kernelc_ir INTERFACE)
target_link_libraries(kernelc_ir INTERFACE "$<LINK_LIBRARY:WHOLE_ARCHIVE,kernelc_ir_objects>")
