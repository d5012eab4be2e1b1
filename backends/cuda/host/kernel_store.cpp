#include "backends/cuda/host/kernel_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backends/cuda/host/jit/compile.hpp"

namespace kernelc::cuda {
namespace {

[[noreturn]] void refuse(const std::string& why) { throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, why); }

std::string_view file_of(const kc_load_request& request, std::string_view name) {
  for (const kc_file* file : std::span(request.files, request.file_count)) {
    if (file->name == name) return {static_cast<const char*>(file->bytes), file->length};
  }
  refuse(fmt::format("the compiled file {} is missing", name));
}

// Only a kernel that calls await_prior_grids() may be launched as a dependent. Before sm_90, none has the
// instruction.
bool awaits_prior_grids(std::string_view ptx, const std::string& symbol) {
  const size_t entry = ptx.find(fmt::format(".entry {}(", symbol));
  if (entry == std::string_view::npos) return false;
  const std::string_view rest = ptx.substr(entry + 1);
  const std::string_view before_wait = rest.substr(0, rest.find("griddepcontrol.wait"));
  return before_wait.size() < rest.size() && before_wait.find(".entry ") == std::string_view::npos &&
         before_wait.find(".func ") == std::string_view::npos;
}

// The units of these kernels, each with only those of its kernels that are among them. They keep the unit's order,
// so that the cache knows the same selection again.
std::vector<TranslationUnit> units_cut_to(std::span<LoadedKernel* const> kernels) {
  std::vector<TranslationUnit> units;
  std::set<std::pair<std::string_view, std::string_view>> wanted;
  for (const LoadedKernel* each : kernels) {
    wanted.emplace(each->unit.name, each->kernel.expression);
    if (std::ranges::count(units, each->unit.name, &TranslationUnit::name) == 0) units.push_back(each->unit);
  }
  for (TranslationUnit& unit : units) {
    std::erase_if(unit.kernels,
                  [&](const Kernel& kernel) { return !wanted.contains({unit.name, kernel.expression}); });
  }
  return units;
}

}  // namespace

KernelStore::KernelStore(Device& device, const Target& target, const kc_load_request& request)
    : device_(device),
      target_(target),
      host_(plugin::on_demand_host(request)),
      index_(host_ ? Index{nvrtc_version()} : read_index(file_of(request, kIndexFile))) {
  const int supported = device.driver().cuda_version;
  if (supported / 1000 < index_.nvrtc_version / 1000) {
    refuse(
        fmt::format("the CUDA driver is too old: it supports CUDA {}.{}, and the kernels were compiled by CUDA {}",
                    supported / 1000, supported % 1000 / 10, index_.nvrtc_version / 1000));
  }
  const std::string code = code_known_to(index_.nvrtc_version, target.code);
  if (code.ends_with('a') && target.name != device.gpu().architecture) {
    refuse(
        fmt::format("the kernels were compiled for {} alone, and {} is {}; compile them with NVRTC 12.9 or later",
                    code, device.gpu().name, device.gpu().architecture));
  }
}

std::vector<LoadedKernel*> KernelStore::add(TranslationUnit unit, const kc_load_request& request) {
  const TranslationUnit& kept = units_.emplace_back(std::move(unit));
  std::vector<LoadedKernel*> added;
  for (const Kernel& kernel : kept.kernels) {
    added.push_back(&kernels_.emplace_back(kept, kernel, "launch " + kernel.name));
    if (!host_) load_from_files(*added.back(), request);
  }
  return added;
}

void KernelStore::require(std::span<LoadedKernel* const> kernels) {
  std::vector<LoadedKernel*> missing;
  std::ranges::copy_if(kernels, std::back_inserter(missing),
                       [](const LoadedKernel* each) { return !each->is_loaded; });
  if (missing.empty() || !host_) return;
  const Driver& driver = device_.driver();
  driver.require_own();
  const plugin::Host::NoForks no_forks(*host_);
  const std::vector<TranslationUnit> units = units_cut_to(missing);
  // The lock is taken afterwards, since compiling calls the host's log, which lets forks through.
  const std::vector<NvrtcOutput> outputs = compile_in_parallel(*host_, target_, units);
  const std::scoped_lock lock(loading_);
  // The call that needs a kernel may be in the middle of a capture.
  const PrimaryContext::Scope scope(device_.context(), CU_STREAM_CAPTURE_MODE_RELAXED);
  for (size_t place = 0; place < units.size(); ++place) {
    const TranslationUnit& unit = units[place];
    const NvrtcOutput& output = outputs[place];
    CUmodule code = load_code(unit.name, driver.image_suffix == ".ptx" ? output.ptx : output.cubin);
    // Ops that have yet to run may share these kernels.
    for (LoadedKernel& loaded : kernels_) {
      if (loaded.is_loaded || loaded.unit.name != unit.name) continue;
      const auto found = std::ranges::find(unit.kernels, loaded.kernel.expression, &Kernel::expression);
      if (found != unit.kernels.end())
        load_kernel(loaded, code, output.symbols[found - unit.kernels.begin()], output.ptx);
    }
  }
}

void KernelStore::require_all() {
  std::vector<LoadedKernel*> all;
  all.reserve(kernels_.size());
  for (LoadedKernel& loaded : kernels_) all.push_back(&loaded);
  require(all);
}

CUmodule KernelStore::load_code(const std::string& name, const std::string& image) {
  const Driver& driver = device_.driver();
  CUmodule loaded = nullptr;
  driver.check(driver.load_module(&loaded, image.c_str()), fmt::format("load {}{}", name, driver.image_suffix));
  code_.emplace_back(loaded, [device = &device_](CUmodule held) {
    device->context().dispose([&] { device->driver().unload_module(held); });
  });
  return loaded;
}

void KernelStore::load_kernel(LoadedKernel& loaded, CUmodule code, const std::string& symbol,
                              std::string_view ptx) {
  const Driver& driver = device_.driver();
  const Kernel& kernel = loaded.kernel;
  driver.check(driver.function(&loaded.function, code, symbol.c_str()), "find the kernel " + kernel.name);
  // Ops that share a kernel may launch it with different amounts.
  int& most = most_shared_bytes_[loaded.function];
  most = std::max(most, kernel.shared_bytes);
  driver.check(
      driver.set_function_attribute(loaded.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most),
      fmt::format("give {} its {} bytes of shared memory", kernel.name, most));
  driver.check(
      driver.resident_blocks(&loaded.resident_blocks, loaded.function, kernel.threads, kernel.shared_bytes),
      "ask how many blocks fit of " + kernel.name);
  if (loaded.resident_blocks == 0)
    refuse(fmt::format("a block of {} does not fit on {}", kernel.name, device_.gpu().name));
  loaded.is_dependent = driver.add_node != nullptr && awaits_prior_grids(ptx, symbol);
  loaded.is_loaded = true;
}

void KernelStore::load_from_files(LoadedKernel& loaded, const kc_load_request& request) {
  const std::string& name = loaded.unit.name;
  CUmodule& code = code_of_unit_[name];
  if (code == nullptr)
    code = load_code(name, std::string(file_of(request, name + std::string(device_.driver().image_suffix))));
  const auto symbol = index_.symbols.find(loaded.kernel.expression);
  if (symbol == index_.symbols.end())
    refuse(fmt::format("{} does not list the kernel {}", kIndexFile, loaded.kernel.name));
  load_kernel(loaded, code, symbol->second, file_of(request, name + ".ptx"));
}

}  // namespace kernelc::cuda
