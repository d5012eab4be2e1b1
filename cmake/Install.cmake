# The installed tree, its CMake and pkg-config files, and CPack's archives. Every path in it is relative, so it can be
# moved. The runtime looks for plugins beside itself, so libraries go to lib/ on every system.

include(CMakePackageConfigHelpers)

set(exported kernelc_runtime kernelc_plugin_abi)
set(header_folders runtime/include/kernelc plugins/include/kernelc)
set(pkg_config_files kernelc)
if(KERNELC_COMPILER)
  list(APPEND exported kernelc_compiler kernelc_blas)
  list(APPEND header_folders codegen/include/kernelc)
  list(APPEND pkg_config_files kernelc-compiler)
  kernelc_install_target(kernelc DESTINATION "${KERNELC_ROOT}bin")
endif()
if(KERNELC_HAS_CUDA)
  kernelc_install_target(ptxsim DESTINATION "${KERNELC_ROOT}lib")
endif()

add_custom_target(kernelc_installed)
foreach(target IN ITEMS kernelc_runtime kernelc_plugins kernelc kernelc_blas ptxsim)
  if(TARGET ${target})
    add_dependencies(kernelc_installed ${target})
  endif()
endforeach()
if(KERNELC_WHEEL)
  add_dependencies(kernelc_installed kernelc_python)
endif()

foreach(target IN LISTS exported)
  string(REGEX REPLACE "^kernelc_|_abi$" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  # A wheel can't hold links, and a second copy of the runtime would be loaded as another library.
  if(NOT KERNELC_WHEEL AND NOT name STREQUAL plugin)
    set_target_properties(${target} PROPERTIES SOVERSION 0)
  endif()
  kernelc_install_target(${target} EXPORT kernelc DESTINATION "${KERNELC_ROOT}lib" INCLUDES DESTINATION "${KERNELC_ROOT}include")
endforeach()
install(DIRECTORY ${header_folders} DESTINATION "${KERNELC_ROOT}include" PATTERN frontend.h EXCLUDE)
install(DIRECTORY docs examples DESTINATION "${KERNELC_ROOT}share/kernelc" PATTERN __pycache__ EXCLUDE
        REGEX "/examples/CMakeLists.txt$" EXCLUDE)

set(package_folder "${KERNELC_ROOT}lib/cmake/kernelc")
install(EXPORT kernelc NAMESPACE kernelc:: FILE kernelc-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(kernelc-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/kernelc-config.cmake "${PROJECT_BINARY_DIR}/kernelc-config-version.cmake" DESTINATION "${package_folder}")
foreach(name IN LISTS pkg_config_files)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${KERNELC_ROOT}lib/pkgconfig")
endforeach()

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME "kernelc-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
