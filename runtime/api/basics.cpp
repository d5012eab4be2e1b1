// The C API's errors, owned bytes and version, and what holds for the whole process.
#include <kernelc/frontend.h>

#include "runtime/api/handles.hpp"

namespace kernelc::runtime {
namespace {

// Short enough to live inside its std::string.
kc_error out_of_memory{KC_ERROR_OUT_OF_MEMORY, "out of memory"};

}  // namespace

kc_error* make_error(kc_error_code code, const char* message) noexcept {
  try {
    return new kc_error{code, message};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

kc_error* error_from_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return make_error(KC_ERROR_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return make_error(KC_ERROR_FAILED, error.what());
  } catch (...) {
    return make_error(KC_ERROR_FAILED, "a plugin or a callback threw an unknown exception");
  }
}

}  // namespace kernelc::runtime

const char* kc_version() { return KERNELC_VERSION; }

kc_error_code kc_error_get_code(const kc_error* error) { return error->code; }
const char* kc_error_message(const kc_error* error) { return error->message.c_str(); }
void kc_error_free(kc_error* error) {
  if (error != &kernelc::runtime::out_of_memory) delete error;
}

const char* kc_bytes_data(const kc_bytes* bytes) { return bytes->bytes.c_str(); }
size_t kc_bytes_length(const kc_bytes* bytes) { return bytes->bytes.size(); }
void kc_bytes_free(kc_bytes* bytes) { delete bytes; }

kc_error* kc_frontend_error(kc_error_code code, const char* message) {
  return kernelc::runtime::make_error(code, message);
}

kc_bytes* kc_frontend_bytes(const char* data, size_t length) {
  try {
    return new kc_bytes{{data, length}};
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void kc_frontend_hold_off_forks() { kernelc::runtime::hold_off_forks(); }
void kc_frontend_allow_forks() { kernelc::runtime::allow_forks(); }

void kc_frontend_limit_threads(int32_t threads) { kernelc::runtime::limit_threads(threads); }
