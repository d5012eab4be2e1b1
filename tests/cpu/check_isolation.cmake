# Fails if a path's object defines a function outside the path's namespace. The linker could pick that copy, with its
# special instructions, for callers on every processor.
execute_process(COMMAND "${NM}" --defined-only --extern-only ${OBJECT} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
string(LENGTH "${PATH}" length)
list(FILTER functions EXCLUDE REGEX " _ZZ?NK?7kernelc3cpu${length}${PATH}")
if(functions OR NOT listing MATCHES "kKernels")
  message(FATAL_ERROR "${OBJECT} lacks its table, or defines functions that other paths may share: ${functions}")
endif()
