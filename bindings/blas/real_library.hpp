// Finds the functions that this library stands in front of.
#pragma once

namespace kernelc::blas {

// The next definition of the symbol in this process, or null. It is found even in a library that was opened
// privately, as Python opens its modules.
void* find_real(const char* name);

template <class Function>
Function* find_real(const char* name) {
  return reinterpret_cast<Function*>(find_real(name));
}

}  // namespace kernelc::blas
