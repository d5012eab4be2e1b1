// Finds the functions that this library stands in front of.
#pragma once

#include <atomic>
#include <cstdint>

namespace kernelc::blas {

struct RealFunction {
  void* address = nullptr;  // null if the process has none
  bool is_ilp64 = false;    // its library's BLAS takes 64-bit integers, and so its callers pass those

  template <class Function>
  Function* as() const {
    return reinterpret_cast<Function*>(address);
  }
  // A 32-bit integer comes with anything in the upper half of its register.
  int64_t read(int64_t passed) const { return is_ilp64 ? passed : static_cast<int32_t>(passed); }
  int64_t read(const void* passed) const {
    return is_ilp64 ? *static_cast<const int64_t*>(passed) : *static_cast<const int32_t*>(passed);
  }
};

// It needs no lock, even to be made, so a fork can't leave one held.
class RealSymbol {
 public:
  explicit constexpr RealSymbol(const char* name) : name_(name) {}

  // What the code at that address would call without this library. It is found even in a library that was opened
  // privately, as Python opens its modules, each of which may bring a BLAS of its own.
  RealFunction for_caller(const void* caller);

 private:
  const char* name_;
  // The next definition in the global scope, which is every caller's.
  std::atomic<void*> global_ = nullptr;
  std::atomic<bool> global_is_ilp64_ = false;
};

}  // namespace kernelc::blas
