# Finds MLIR 21 or 22 and defines kernelc_mlir, which links it statically.
#
# MLIR's own targets depend on the 150 MB libLLVM.so, although all they use of it is its support library. Linking the
# archives directly keeps the compiler small, and lets it share a process with any other LLVM.

find_package(MLIR REQUIRED CONFIG HINTS ENV CONDA_PREFIX /usr/lib/llvm-22 /usr/lib/llvm-21)
if(NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "kernelc needs MLIR 21 or 22, but ${MLIR_DIR} holds ${LLVM_PACKAGE_VERSION}. Set MLIR_DIR.")
endif()
find_program(KERNELC_MLIR_TBLGEN mlir-tblgen PATHS "${LLVM_TOOLS_BINARY_DIR}" NO_DEFAULT_PATH REQUIRED)
set(KERNELC_LLVM_TOOL_DIRS "${LLVM_TOOLS_BINARY_DIR}" "${LLVM_INSTALL_PREFIX}/libexec/llvm" CACHE INTERNAL "")

# The archives of the named MLIR libraries, and of every MLIR library that they need.
function(kernelc_mlir_archives result)
  set(pending ${ARGN})
  set(seen "")
  while(pending)
    list(POP_FRONT pending library)
    if(library MATCHES "^MLIR" AND NOT library IN_LIST seen)
      list(APPEND seen ${library})
      get_target_property(needed ${library} INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${needed})
    endif()
  endwhile()
  list(APPEND seen LLVMSupport LLVMDemangle)
  list(TRANSFORM seen REPLACE ".+" "${LLVM_LIBRARY_DIR}/lib\\0.a")
  set(${result} ${seen} PARENT_SCOPE)
endfunction()

kernelc_mlir_archives(archives MLIRAsmParser MLIRPass MLIRFuncDialect MLIRArithDialect MLIRMathDialect MLIRSCFDialect
                      MLIRTensorDialect MLIRTransformUtils)
add_library(kernelc_mlir INTERFACE)
target_include_directories(kernelc_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(kernelc_mlir INTERFACE "$<LINK_GROUP:RESCAN,${archives}>" Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kernelc_mlir INTERFACE "LINKER:--gc-sections")
# Code that includes MLIR is slow to optimise, and little time is spent in it.
target_compile_options(kernelc_mlir INTERFACE -O1)

# Runs mlir-tblgen on a file, with the further arguments as its options, and appends the output to the named list.
function(kernelc_tablegen outputs output source)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${KERNELC_MLIR_TBLGEN}" ${ARGN} ${includes} "-I${PROJECT_SOURCE_DIR}" "${source}" --write-if-changed
            -o "${output}" -d "${output}.d"
    DEPENDS "${source}"
    DEPFILE "${output}.d"
    VERBATIM)
  set(${outputs} ${${outputs}} "${output}" PARENT_SCOPE)
endfunction()
