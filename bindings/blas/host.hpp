// Serves a call to one of the Fortran or C names.
#pragma once

#include <cstdarg>

#include "bindings/blas/host_call.hpp"

namespace kernelc::blas {

// `words` are the call's integers and pointers. Only as many are read as the routine has.
Result serve(Entry& entry, const void* caller, std::array<double, 2> reals, va_list words);

}  // namespace kernelc::blas
