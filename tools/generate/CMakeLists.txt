# What is generated from the ops that programs write, besides their C++: the Python builder's methods, and the reference.
file(GLOB_RECURSE declarations CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/ir/*.td")
file(GLOB generator CONFIGURE_DEPENDS source_*.py)
get_target_property(includes kernelc_mlir INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM includes PREPEND -I)
set(generate "${KERNELC_HOST_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/source_ops.py" --tblgen "${KERNELC_LLVM_TBLGEN}" ${includes})

set(methods "${PROJECT_BINARY_DIR}/python/kernelc/ir/_ops.py")
add_custom_command(OUTPUT "${methods}"
  COMMAND ${generate} --python "${methods}"
  COMMAND "${CMAKE_COMMAND}" -E touch "${methods}"
  DEPENDS ${declarations} ${generator} records.py
  COMMENT "Generating the Python builder's methods" VERBATIM)
add_custom_target(kernelc_builder_methods DEPENDS "${methods}")

add_custom_target(kernelc_op_reference COMMAND ${generate} --reference VERBATIM)
if(KERNELC_TESTS)
  add_test(NAME op_reference_is_fresh COMMAND ${generate} --check-reference)
endif()
