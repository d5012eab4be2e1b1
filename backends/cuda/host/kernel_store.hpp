// The kernels of a module on the GPU. They come from a bundle's files, or are compiled when a launch needs them.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "backends/cuda/host/device.hpp"
#include "backends/cuda/host/jit/index.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

struct LoadedKernel {
  const TranslationUnit& unit;
  const Kernel& kernel;
  std::string action;  // for a message, made beforehand so that a launch allocates nothing
  // The fields below are set before this is, and then never change.
  std::atomic<bool> is_loaded = false;
  CUfunction function = nullptr;
  int resident_blocks = 0;    // on one multiprocessor
  bool is_dependent = false;  // it may start before the kernel ahead of it has ended
};

class KernelStore {
 public:
  KernelStore(Device& device, const Target& target, const kc_load_request& request);

  // Gives the unit's kernels, which live as long as the store. Only for use while the request is at hand.
  std::vector<LoadedKernel*> add(TranslationUnit unit, const kc_load_request& request);

  // Compiles and loads those that are not loaded. Threads may call these at once.
  void require(std::span<LoadedKernel* const> kernels);
  void require_all();

 private:
  CUmodule load_code(const std::string& name, const std::string& image);
  void load_kernel(LoadedKernel& loaded, CUmodule code, const std::string& symbol, std::string_view ptx);
  void load_from_files(LoadedKernel& loaded, const kc_load_request& request);

  Device& device_;
  Target target_;
  std::optional<plugin::Host> host_;  // only if kernels are compiled on demand
  Index index_;
  std::deque<TranslationUnit> units_;
  std::deque<LoadedKernel> kernels_;

  std::mutex loading_;  // for the members below
  std::vector<std::shared_ptr<CUmod_st>> code_;
  std::map<std::string, CUmodule> code_of_unit_;  // from a bundle's files
  std::map<CUfunction, int> most_shared_bytes_;
};

}  // namespace kernelc::cuda
