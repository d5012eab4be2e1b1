#include "backends/cuda/host/jit/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include "backends/cuda/host/jit/nvrtc_search.hpp"
#include "backends/cuda/host/library.hpp"

namespace kernelc::cuda {
namespace {

const NvrtcLibrary& nvrtc_library() {
  static const NvrtcLibrary& library = *new NvrtcLibrary(find_nvrtc());
  return library;
}

void* find_symbol(const char* name) {
  void* symbol = dlsym(nvrtc_library().handle, name);
  if (symbol == nullptr) {
    throw plugin::Failure(KC_PLUGIN_UNAVAILABLE, fmt::format("{} has no {}", nvrtc_library().path.string(), name));
  }
  return symbol;
}

#define KC_NVRTC(function) reinterpret_cast<decltype(&(function))>(find_symbol(#function))

void check(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return;
  throw plugin::Failure(result == NVRTC_ERROR_OUT_OF_MEMORY ? KC_PLUGIN_OUT_OF_MEMORY : KC_PLUGIN_FAILED,
                        fmt::format("NVRTC failed: {}", KC_NVRTC(nvrtcGetErrorString)(result)));
}

class Program {
 public:
  explicit Program(const NvrtcInput& input) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const Source& header : input.headers) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    check(KC_NVRTC(nvrtcCreateProgram)(&handle_, input.source.c_str(), input.name.c_str(), names.size(),
                                       texts.data(), names.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { destroy_(&handle_); }

  nvrtcProgram get() const { return handle_; }

  std::string bytes(decltype(&nvrtcGetPTXSize) get_size, decltype(&nvrtcGetPTX) get_bytes) const {
    size_t size = 0;
    check(get_size(handle_, &size));
    std::string result(size, '\0');
    check(get_bytes(handle_, result.data()));
    return result;
  }

  // Without the NUL that ends it.
  std::string text(decltype(&nvrtcGetPTXSize) get_size, decltype(&nvrtcGetPTX) get_bytes) const {
    const std::string all = bytes(get_size, get_bytes);
    return all.substr(0, all.find('\0'));
  }

 private:
  decltype(&nvrtcDestroyProgram) destroy_ = KC_NVRTC(nvrtcDestroyProgram);
  nvrtcProgram handle_ = nullptr;
};

}  // namespace

int nvrtc_version() { return nvrtc_library().version; }

plugin::Dependency describe_nvrtc() {
  try {
    return {"NVRTC", nvrtc_library().path, version_text(nvrtc_version())};
  } catch (const plugin::Failure& failure) {
    return {.name = "NVRTC", .problem = failure.what()};
  }
}

std::string code_known_to(int version, std::string_view code) {
  constexpr int kFirstWithFamilies = 12090;
  std::string known(code);
  if (version < kFirstWithFamilies && known.ends_with('f')) known.back() = 'a';
  return known;
}

// Without a default execution space, NVRTC takes a generic lambda for host code.
std::vector<std::string> nvrtc_options(std::string_view code) {
  std::vector<std::string> options{fmt::format("--gpu-architecture={}", code_known_to(nvrtc_version(), code)),
                                   "--std=c++20",
                                   "--fmad=false",
                                   "--generate-line-info",
                                   "--ptxas-options=-v",
                                   "--no-source-include",
                                   "--device-as-default-execution-space"};
  // Where there is a driver, NVRTC would use the driver's cache too, and ptxas's report must not depend on that.
  constexpr int kFirstWithOwnCache = 12090;
  if (nvrtc_version() >= kFirstWithOwnCache) options.emplace_back("--no-cache");
  return options;
}

NvrtcOutput run_nvrtc(const NvrtcInput& input) {
  const Program program(input);
  for (const std::string& kernel : input.kernels)
    check(KC_NVRTC(nvrtcAddNameExpression)(program.get(), kernel.c_str()));
  std::vector<const char*> options;
  options.reserve(input.options.size());
  for (const std::string& option : input.options) options.push_back(option.c_str());
  const nvrtcResult result = KC_NVRTC(nvrtcCompileProgram)(program.get(), options.size(), options.data());

  NvrtcOutput output;
  output.log = program.text(KC_NVRTC(nvrtcGetProgramLogSize), KC_NVRTC(nvrtcGetProgramLog));
  if (result != NVRTC_SUCCESS) {
    throw plugin::Failure(KC_PLUGIN_FAILED, fmt::format("NVRTC can't compile {} ({}):\n{}", input.name,
                                                        KC_NVRTC(nvrtcGetErrorString)(result), output.log));
  }
  output.ptx = program.text(KC_NVRTC(nvrtcGetPTXSize), KC_NVRTC(nvrtcGetPTX));
  output.cubin = program.bytes(KC_NVRTC(nvrtcGetCUBINSize), KC_NVRTC(nvrtcGetCUBIN));
  for (const std::string& kernel : input.kernels) {
    const char* symbol = nullptr;
    check(KC_NVRTC(nvrtcGetLoweredName)(program.get(), kernel.c_str(), &symbol));
    output.symbols.emplace_back(symbol);
  }
  return output;
}

}  // namespace kernelc::cuda
