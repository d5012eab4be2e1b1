if(NOT KERNELC_WHEEL)
  set(Python_EXECUTABLE "${KERNELC_PYTHON}")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS *.cpp)
file(CONFIGURE OUTPUT python.map CONTENT "{ global: PyInit_*; local: *; };\n")

function(link_native_module target)
  target_link_libraries(${target} PRIVATE kernelc_compiler kernelc_plugin_abi pybind11::headers)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/python.map")
  add_dependencies(${target} kernelc_plugins kernelc_builder_methods)
endfunction()

Python_add_library(kernelc_python MODULE WITH_SOABI ${native_sources})
link_native_module(kernelc_python)

# pybind11 has no stable ABI, so the GPU kit holds the module a second time, for the GPU machine's version of Python.
set(KERNELC_KIT_PYTHON "" CACHE FILEPATH "A Python, with its headers, of the version that the GPU kit will run under")
if(EXISTS "${KERNELC_KIT_PYTHON}")
  execute_process(
    COMMAND "${KERNELC_KIT_PYTHON}" -c
            "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=';', end='')"
    OUTPUT_VARIABLE kit_python COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT kit_python kit_headers kit_suffix)
  add_library(kernelc_kit_python MODULE EXCLUDE_FROM_ALL ${native_sources})
  link_native_module(kernelc_kit_python)
  target_include_directories(kernelc_kit_python SYSTEM PRIVATE "${kit_headers}")
  set_target_properties(kernelc_kit_python PROPERTIES
    PREFIX "" OUTPUT_NAME _native SUFFIX "${kit_suffix}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/kit-python"
    EXPORT_COMPILE_COMMANDS OFF)
endif()

set(package "${PROJECT_BINARY_DIR}/python/kernelc")
set_target_properties(kernelc_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/sdk/lib")

if(KERNELC_WHEEL)
  install(TARGETS kernelc_python DESTINATION kernelc)
  install(FILES "${package}/ir/_ops.py" DESTINATION kernelc/ir)
else()
  # With build/python on PYTHONPATH, the package is the checkout's, and its SDK is the build tree.
  file(MAKE_DIRECTORY "${package}/sdk" "${package}/ir")
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/kernelc"
       kernelc/*.py kernelc/*.pyi kernelc/py.typed kernelc/ir/*.py kernelc/torch)
  foreach(name IN LISTS sources)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/kernelc/${name}" "${package}/${name}" SYMBOLIC)
  endforeach()
  foreach(folder IN ITEMS bin lib)
    file(CREATE_LINK "../../../${folder}" "${package}/sdk/${folder}" SYMBOLIC)
  endforeach()
endif()
