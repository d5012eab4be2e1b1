// The objects behind the C API's opaque types, and the boundary that keeps exceptions inside.
#pragma once

#include <kernelc/kernelc.h>

#include <memory>
#include <string>

#include "runtime/api/fork_barrier.hpp"
#include "runtime/error.hpp"
#include "runtime/execute/instance.hpp"

struct kc_error {
  kc_error_code code;
  std::string message;
};

struct kc_bytes {
  std::string bytes;
};

struct kc_context {
  std::shared_ptr<const kernelc::runtime::Context> object;
};

struct kc_device {
  std::shared_ptr<const kernelc::runtime::Device> object;
};

struct kc_program {
  std::shared_ptr<const kernelc::runtime::Program> object;
};

struct kc_function {
  std::shared_ptr<const kernelc::runtime::Function> object;
};

struct kc_instance {
  std::unique_ptr<kernelc::runtime::Instance> object;
};

namespace kernelc::runtime {

// Never null, even when memory has run out.
kc_error* make_error(kc_error_code code, const char* message) noexcept;
kc_error* error_from_current_exception() noexcept;

// A pointer of any type that must not be null.
struct Required {
  template <class T>
  Required(T* pointer) : given(pointer != nullptr) {}
  bool given;
};

// Runs an API function's body, unless one of the pointers that it needs is null. This form is for
// calls on a device or an instance, which a fork need not wait for.
template <class Body>
kc_error* guarded_call(const char* function, std::initializer_list<Required> required, const Body& body) noexcept {
  try {
    for (const Required pointer : required) {
      if (!pointer.given) fail(KC_ERROR_INVALID_CALL, "{}: a required pointer is NULL", function);
    }
    body();
    return nullptr;
  } catch (...) {
    return error_from_current_exception();
  }
}

// For all other functions, which may load libraries, compile, or fill what threads share.
template <class Body>
kc_error* guarded(const char* function, std::initializer_list<Required> required, const Body& body) noexcept {
  const NoForks no_forks;
  return guarded_call(function, required, body);
}

}  // namespace kernelc::runtime
