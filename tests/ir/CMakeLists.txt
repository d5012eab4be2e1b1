kernelc_add_test(ir_test
  SOURCES cost_model_test.cpp cost_text_test.cpp decompose_test.cpp plan_test.cpp results_test.cpp source_test.cpp
  LIBRARIES kernelc_pipeline kernelc_runtime_parts)

# lit comes with the test environment's Python, or else with LLVM.
cmake_path(GET KERNELC_PYTHON PARENT_PATH python_folder)
find_program(KERNELC_FILECHECK FileCheck HINTS ${KERNELC_LLVM_TOOL_DIRS} REQUIRED)
find_program(KERNELC_LIT NAMES lit llvm-lit HINTS "${python_folder}" ${KERNELC_LLVM_TOOL_DIRS} REQUIRED)
add_test(NAME ir_lit
  COMMAND "${KERNELC_LIT}" --verbose "${CMAKE_CURRENT_SOURCE_DIR}/lit" "--param=opt=$<TARGET_FILE:kernelc-opt>"
          "--param=filecheck=${KERNELC_FILECHECK}" "--param=output=${CMAKE_CURRENT_BINARY_DIR}/lit")
