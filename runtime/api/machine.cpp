// The C API's contexts, cache and devices.
#include "runtime/api/describe.hpp"
#include "runtime/api/handles.hpp"
#include "runtime/api/sized_struct.hpp"

namespace runtime = kernelc::runtime;
using runtime::guarded;
using runtime::guarded_call;

kc_error* kc_context_create(const kc_context_options* options, kc_context** context) {
  return guarded(__func__, {context}, [&] {
    *context =
        new kc_context{std::make_shared<runtime::Context>(runtime::read_sized(options, "kc_context_options"))};
  });
}

void kc_context_free(kc_context* context) { delete context; }

kc_error* kc_context_describe(kc_context* context, kc_bytes** json) {
  return guarded(__func__, {context, json}, [&] { *json = new kc_bytes{describe(*context->object)}; });
}

const char* kc_context_setting(const kc_context* context, const char* key) {
  return setting_of(context->object->config(), key);
}

kc_error* kc_cache_describe(kc_context* context, kc_bytes** json) {
  return guarded(__func__, {context, json}, [&] { *json = new kc_bytes{describe(context->object->cache())}; });
}

kc_error* kc_cache_clear(kc_context* context) {
  return guarded(__func__, {context}, [&] {
    for (const auto& file : context->object->cache().files()) std::filesystem::remove(file);
  });
}

kc_error* kc_device_open(kc_context* context, const kc_device_options* options, kc_device** device) {
  return guarded(__func__, {context, device}, [&] {
    constexpr int32_t kMostThreads = 4096;
    const kc_device_options asked = runtime::read_sized(options, "kc_device_options");
    const runtime::Config& config = context->object->config();
    const int32_t threads = asked.threads != 0 ? asked.threads : config.threads;
    if (threads < 0 || threads > kMostThreads) {
      runtime::fail(KC_ERROR_INVALID_CALL, "the thread count is {}, but must be from 1 to {}", threads,
                    kMostThreads);
    }
    runtime::DeviceInfo info =
        choose_device(*context->object, asked.backend != nullptr ? asked.backend : config.backend);
    *device = new kc_device{std::make_shared<runtime::Device>(context->object, std::move(info), threads)};
  });
}

void kc_device_free(kc_device* device) { delete device; }

const char* kc_device_name(const kc_device* device) { return device->object->info().name.c_str(); }
const char* kc_device_plugin(const kc_device* device) {
  return device->object->info().plugin->manifest().name.c_str();
}
const char* kc_device_architecture(const kc_device* device) {
  return device->object->info().architectures.front().c_str();
}
DLDevice kc_device_location(const kc_device* device) { return device->object->location(); }

kc_error* kc_device_allocate(kc_device* device, size_t bytes, void** memory) {
  return guarded_call(__func__, {device, memory},
                      [&] { *memory = device->object->allocate(bytes, "on " + device->object->info().name); });
}

void kc_device_release(kc_device* device, void* memory) { device->object->release(memory); }

kc_error* kc_device_upload(kc_device* device, void* to, const void* from, size_t bytes, void* stream) {
  if (bytes == 0) return nullptr;
  return guarded_call(__func__, {device, to, from},
                      [&] { device->object->copy(to, from, bytes, KC_COPY_TO_DEVICE, stream); });
}

kc_error* kc_device_download(kc_device* device, void* to, const void* from, size_t bytes, void* stream) {
  if (bytes == 0) return nullptr;
  return guarded_call(__func__, {device, to, from},
                      [&] { device->object->copy(to, from, bytes, KC_COPY_TO_HOST, stream); });
}

kc_error* kc_device_synchronize(kc_device* device, void* stream) {
  return guarded_call(__func__, {device}, [&] { device->object->synchronize(stream); });
}

kc_error* kc_device_is_capturing(kc_device* device, void* stream, int32_t* capturing) {
  return guarded_call(__func__, {device, capturing},
                      [&] { *capturing = device->object->is_capturing(stream) ? 1 : 0; });
}
