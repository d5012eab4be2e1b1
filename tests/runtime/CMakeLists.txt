foreach(fault NO_ENTRY WRONG_MAJOR EMPTY_TABLE)
  add_library(faulty_${fault} MODULE faulty_plugin.c)
  target_compile_definitions(faulty_${fault} PRIVATE ${fault})
  list(APPEND test_plugins faulty_${fault})
endforeach()
add_library(spy MODULE spy_plugin.c)
target_compile_definitions(spy PRIVATE CPU_PLUGIN="$<TARGET_FILE:kernelc_cpu>")
foreach(plugin IN LISTS test_plugins ITEMS spy)
  target_link_libraries(${plugin} PRIVATE kernelc_plugin_abi ${CMAKE_DL_LIBS})
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()

kernelc_add_test(runtime_parts_test SOURCES opset_test.cpp parts_test.cpp plan_test.cpp plugin_op_test.cpp
  LIBRARIES kernelc_runtime_parts)

kernelc_add_test(runtime_api_test
  SOURCES bundle_test.cpp calls_test.cpp chain_test.cpp context_test.cpp state_test.cpp tensors_test.cpp
    "${PROJECT_SOURCE_DIR}/runtime/bundle/zip_archive.cpp"
  LIBRARIES kernelc_compiler kernelc_runtime PkgConfig::libzip ${CMAKE_DL_LIBS})
target_compile_definitions(runtime_api_test PRIVATE TEST_PLUGIN_DIR="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(runtime_api_test kernelc_plugins spy ${test_plugins})

if(KERNELC_HAS_CUDA)
  kernelc_add_test(runtime_gpu_memory_test SOURCES gpu_memory_test.cpp LIBRARIES kernelc_compiler ptxsim)
  add_dependencies(runtime_gpu_memory_test kernelc_plugins)
  set_property(TEST runtime_gpu_memory_test APPEND PROPERTY ENVIRONMENT PTXSIM_MEMORY_MIB=96)
endif()
