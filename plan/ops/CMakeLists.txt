# The ops' typed structs and schemas, generated from the .td files. Both tools run on the host, even in a cross build.
find_program(KERNELC_LLVM_TBLGEN NAMES llvm-tblgen-22 llvm-tblgen-21 llvm-tblgen REQUIRED NO_CMAKE_FIND_ROOT_PATH
             HINTS "$ENV{CONDA_PREFIX}/bin" "$ENV{CONDA_PREFIX}/libexec/llvm" DOC "llvm-tblgen, of LLVM 21 or later")
find_program(KERNELC_HOST_PYTHON python3 REQUIRED NO_CMAKE_FIND_ROOT_PATH DOC "Python 3.10 or later, to run tools/generate")

file(GLOB_RECURSE declarations CONFIGURE_DEPENDS *.td)
file(GLOB generator CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tools/generate/plan_*.py")
set(generated_root "${PROJECT_BINARY_DIR}/generated")
set(generated "${generated_root}/plan/ops/ops.gen.cpp" "${generated_root}/plan/ops/op_list.gen.hpp")
foreach(path IN LISTS declarations)
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${path}")
  if(NOT name STREQUAL plan/ops/plan_op.td)
    cmake_path(REPLACE_EXTENSION name .gen.hpp)
    list(APPEND generated "${generated_root}/${name}")
  endif()
endforeach()

set(generate "${KERNELC_HOST_PYTHON}" -B "${PROJECT_SOURCE_DIR}/tools/generate/plan_ops.py" --tblgen "${KERNELC_LLVM_TBLGEN}")
# The generator leaves an unchanged file alone, so a stamp records that it has run.
add_custom_command(OUTPUT generated.stamp BYPRODUCTS ${generated}
  COMMAND ${generate} --cxx "${generated_root}"
  COMMAND "${CMAKE_COMMAND}" -E touch generated.stamp
  DEPENDS ${declarations} ${generator} "${PROJECT_SOURCE_DIR}/tools/generate/records.py"
  COMMENT "Generating the plan's ops" VERBATIM)
add_custom_target(kernelc_plan_ops_generated DEPENDS generated.stamp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_plan_ops STATIC ${sources} "${generated_root}/plan/ops/ops.gen.cpp")
add_dependencies(kernelc_plan_ops kernelc_plan_ops_generated)
target_include_directories(kernelc_plan_ops PUBLIC "${generated_root}")
target_link_libraries(kernelc_plan_ops PUBLIC kernelc_plugin_abi PRIVATE fmt::fmt)

add_custom_target(kernelc_plan_reference COMMAND ${generate} --reference VERBATIM)
if(KERNELC_TESTS)
  add_test(NAME plan_reference_is_fresh COMMAND ${generate} --check-reference)
endif()
