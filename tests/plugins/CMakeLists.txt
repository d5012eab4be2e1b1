kernelc_add_test_library(altered_toy altered_toy.c)
target_link_libraries(altered_toy PRIVATE kernelc_plugin_abi)

kernelc_add_test_library(cpu_without cpu_without.c)
target_link_libraries(cpu_without PRIVATE kernelc_plugin_abi ${CMAKE_DL_LIBS})
target_compile_definitions(cpu_without PRIVATE CPU_PLUGIN="$<TARGET_FILE:kernelc_cpu>")

# The example plugin of release 0.1.0: as it was built then, and compiled again with today's header.
kernelc_add_test_library(toy_of_abi_1_0 abi-1.0/toy.c)
target_include_directories(toy_of_abi_1_0 PRIVATE abi-1.0)
kernelc_add_test_library(toy_recompiled abi-1.0/toy.c)
target_link_libraries(toy_recompiled PRIVATE kernelc_plugin_abi)

kernelc_add_test_library(recording_plugin recording_plugin.c)
target_compile_definitions(recording_plugin PRIVATE CPU_PLUGIN="$<TARGET_FILE:kernelc_cpu>")
target_link_libraries(recording_plugin PRIVATE kernelc_plugin_abi ${CMAKE_DL_LIBS})

kernelc_add_pytest(plugins_test)

if(KERNELC_HAS_CUDA)
  foreach(plugin IN ITEMS sm80 sm89 sm90 sm100)
    add_test(NAME check_plugin_${plugin} COMMAND kernelc check-plugin "${KERNELC_PLUGIN_DIR}/${plugin}.toml")
    set_tests_properties(check_plugin_${plugin} PROPERTIES LABELS heavy FAIL_REGULAR_EXPRESSION "on the cpu plugin"
      ENVIRONMENT "KERNELC_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endforeach()
endif()
