#include "backends/cuda/host/driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <kernelc/plugin.hpp>
#include <map>
#include <mutex>

#include "backends/cuda/host/library.hpp"

namespace kernelc::cuda {
namespace {

// Newer drivers give some entry points other signatures, unless asked for those of a fixed version.
constexpr int kPinnedVersion = 12000;
constexpr int kGraphEdgesVersion = 12030;
constexpr const char* kDriverName = "libcuda.so.1";
constexpr const char* kForkedChild =
    "CUDA can't be used in the child of a fork, once the parent has used it; use the cpu backend there, or start "
    "the process anew (in Python, with multiprocessing's \"spawn\")";

[[noreturn]] void unavailable(const std::string& why) { throw plugin::Failure(KC_PLUGIN_UNAVAILABLE, why); }

// A driver that is installed and can't be used is a fault, so that `--backend auto` doesn't pass over it in
// silence.
[[noreturn]] void unusable(const std::string& why) { throw plugin::Failure(KC_PLUGIN_FAILED, why); }

Driver load_driver(const std::string& path, std::string_view image_suffix) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) unavailable(fmt::format("no CUDA driver: {}", dlerror()));
  const auto find = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  if (find == nullptr) unusable(fmt::format("the CUDA driver ({}) is too old: it predates CUDA 12.0", path));
  const auto resolve = [&](const char* name, int version = kPinnedVersion) {
    void* address = nullptr;
    CUdriverProcAddressQueryResult found{};
    const CUresult result = find(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
    if (result != CUDA_SUCCESS || address == nullptr) {
      unusable(fmt::format("the CUDA driver ({}) does not provide {} (error {})", path, name, int{result}));
    }
    return address;
  };

  Driver driver;
#define KC_RESOLVE(field, name, version) driver.field = reinterpret_cast<PFN_##name##_v##version>(resolve(#name));
  KC_DRIVER_ENTRY_POINTS(KC_RESOLVE)
#undef KC_RESOLVE
  driver.image_suffix = image_suffix;
  const CUresult started = driver.init(0);
  if (started == CUDA_ERROR_NO_DEVICE) unavailable("the CUDA driver shows no GPU");
  if (started == CUDA_ERROR_NOT_INITIALIZED) unusable(fmt::format("can't start the CUDA driver: {}", kForkedChild));
  driver.check(started, "start the CUDA driver");
  driver.check(driver.get_version(&driver.cuda_version), "read the CUDA driver's version");
  const char* overlaps = std::getenv("KERNELC_DEPENDENT_LAUNCH");
  if (driver.cuda_version >= kGraphEdgesVersion && (overlaps == nullptr || std::string_view(overlaps) != "0"))
    driver.add_node = reinterpret_cast<PFN_cuGraphAddNode_v12030>(resolve("cuGraphAddNode", kGraphEdgesVersion));
  return driver;
}

}  // namespace

const Driver& Driver::open(const char* simulator) {
  // Never destroyed, since a host may close its devices while the process exits.
  static auto& drivers = *new std::map<std::string, Driver>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string path = simulator != nullptr ? simulator : kDriverName;
  if (!drivers.contains(path)) drivers.emplace(path, load_driver(path, simulator != nullptr ? ".ptx" : ".cubin"));
  drivers.at(path).require_own();
  return drivers.at(path);
}

plugin::Dependency Driver::describe() {
  plugin::Dependency found{.name = "CUDA driver"};
  // A driver that can't be used may still have a version.
  if (void* library = dlopen(kDriverName, RTLD_NOW | RTLD_LOCAL)) {
    found.path = path_of_library(library);
    const auto get = reinterpret_cast<PFN_cuDriverGetVersion_v2020>(dlsym(library, "cuDriverGetVersion"));
    if (int version = 0; get != nullptr && get(&version) == CUDA_SUCCESS) found.version = version_text(version);
  }
  try {
    found.version = version_text(open(nullptr).cuda_version);
  } catch (const plugin::Failure& failure) {
    found.problem = failure.what();
  }
  return found;
}

void Driver::require_own() const {
  if (is_inherited()) unusable(kForkedChild);
}

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw plugin::Failure(KC_PLUGIN_OUT_OF_MEMORY, fmt::format("can't {}: the GPU is out of memory", action));
  }
  const char* name = nullptr;
  const char* description = nullptr;
  if (error_name(result, &name) != CUDA_SUCCESS || error_string(result, &description) != CUDA_SUCCESS) {
    throw plugin::Failure(KC_PLUGIN_FAILED, fmt::format("can't {}: CUDA error {}", action, int{result}));
  }
  throw plugin::Failure(KC_PLUGIN_FAILED, fmt::format("can't {}: {} ({})", action, description, name));
}

int count_gpus(const Driver& driver) {
  int count = 0;
  driver.check(driver.device_count(&count), "count the GPUs");
  return count;
}

Gpu describe_gpu(const Driver& driver, int ordinal) {
  if (const int count = count_gpus(driver); ordinal < 0 || ordinal >= count) {
    unavailable(fmt::format("there is no GPU {}: the driver shows {}", ordinal, count));
  }
  const std::string action = fmt::format("query GPU {}", ordinal);
  Gpu gpu;
  driver.check(driver.device(&gpu.handle, ordinal), action);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.device_attribute(&value, which, gpu.handle), action);
    return value;
  };
  char name[256] = {};
  driver.check(driver.device_name(name, sizeof name - 1, gpu.handle), action);
  driver.check(driver.device_memory(&gpu.memory_bytes, gpu.handle), action);
  gpu.name = name;
  gpu.major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  gpu.architecture = fmt::format("sm_{}{}", gpu.major, attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  gpu.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return gpu;
}

PrimaryContext::PrimaryContext(const Driver& driver, CUdevice device) : driver_(driver), device_(device) {
  driver.check(driver.retain_context(&context_, device), "open the GPU's primary context");
}

PrimaryContext::~PrimaryContext() {
  if (!driver_.is_inherited()) driver_.release_context(device_);
}

PrimaryContext::Scope::Scope(const PrimaryContext& context, CUstreamCaptureMode mode)
    : driver_(context.driver_), mode_(mode) {
  driver_.require_own();
  driver_.check(driver_.push_context(context.context_), "enter the GPU's primary context");
  driver_.exchange_capture_mode(&mode_);
}

PrimaryContext::Scope::~Scope() {
  driver_.exchange_capture_mode(&mode_);
  CUcontext popped = nullptr;
  driver_.pop_context(&popped);
}

}  // namespace kernelc::cuda
