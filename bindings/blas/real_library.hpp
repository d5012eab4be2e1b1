// Finds the functions that this library stands in front of.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace kernelc::blas {

enum class IntegerWidth { kUnknown, k32, k64 };

// What a function's name doesn't tell of how it is called. Its callers follow suit.
struct Convention {
  IntegerWidth integers = IntegerWidth::kUnknown;
  bool has_result_argument = false;  // a complex result goes through a pointer that comes first, as f2c has it
  bool is_settled = true;            // if not, the next call asks again

  bool operator==(const Convention&) const = default;
};

struct RealFunction {
  void* address = nullptr;  // null if the process has none
  Convention convention;

  template <class Function>
  Function* as() const {
    return reinterpret_cast<Function*>(address);
  }
};

// It needs no lock, even to be made, so a fork can't leave one held.
class RealSymbol {
 public:
  // Is given a function's address, or null if there is none.
  using Examine = std::function<Convention(void*)>;

  explicit constexpr RealSymbol(const char* name) : name_(name) {}

  // What the code at that address would call without this library. It is found even in a library that was opened
  // privately, as Python opens its modules, each of which may bring a BLAS of its own.
  RealFunction for_caller(const void* caller, const Examine& examine = {});

 private:
  struct Binding;

  const char* name_;
  // One for each library that has called. They are never freed.
  std::atomic<const Binding*> bindings_ = nullptr;
};

// As RealSymbol::for_caller, but nothing is remembered.
RealFunction find_real(const char* name, const void* caller, const RealSymbol::Examine& examine);
// The function of that name in the very library that holds the address, or null.
void* find_in_library_of(const void* address, const char* name);
bool are_in_one_library(const void* address, const void* other);

}  // namespace kernelc::blas
