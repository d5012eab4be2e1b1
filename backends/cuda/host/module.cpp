#include "backends/cuda/host/module.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/cuda/host/graph.hpp"
#include "backends/cuda/host/index.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {
namespace {

[[noreturn]] void refuse(const std::string& why) { throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, why); }

struct LoadedKernel {
  Kernel kernel;
  CUfunction function;
  int resident_blocks;  // on one multiprocessor
  std::string action;   // for a message, made beforehand so that a launch allocates nothing
};

struct LoadedOp {
  std::unique_ptr<Operation> operation;
  std::vector<LoadedKernel> kernels;
  std::shared_ptr<CUmod_st> code;
  std::shared_ptr<void> constants;
};

// Loads each compiled file once, however many ops use it.
class Loader {
 public:
  Loader(Device& device, const kc_load_request& request)
      : device_(device), files_(request.files, request.file_count), index_(read_index(file(kIndexFile))) {
    const int supported = device.driver().cuda_version;
    if (supported / 1000 < index_.nvrtc_version / 1000) {
      refuse(fmt::format(
          "the CUDA driver is too old: it supports CUDA {}.{}, and the kernels were compiled by CUDA {}",
          supported / 1000, supported % 1000 / 10, index_.nvrtc_version / 1000));
    }
  }

  LoadedOp load(std::unique_ptr<Operation> operation) {
    const TranslationUnit unit = operation->unit();
    LoadedOp op{.code = code_of(unit), .constants = upload(operation->constants())};
    for (const Kernel& kernel : unit.kernels) {
      CUfunction function = function_of(op.code.get(), kernel);
      op.kernels.push_back({kernel, function, resident_blocks(function, kernel), "launch " + kernel.name});
    }
    op.operation = std::move(operation);
    return op;
  }

 private:
  std::string file(std::string_view name) const {
    const auto found =
        std::ranges::find_if(files_, [&](const kc_file* candidate) { return candidate->name == name; });
    if (found == files_.end()) refuse(fmt::format("the compiled file {} is missing", name));
    return {static_cast<const char*>((*found)->bytes), (*found)->length};
  }

  std::shared_ptr<CUmod_st> code_of(const TranslationUnit& unit) {
    std::shared_ptr<CUmod_st>& code = code_[unit.name];
    if (code != nullptr) return code;
    const Driver& driver = device_.driver();
    const std::string name = unit.name + std::string(driver.image_suffix);
    CUmodule loaded = nullptr;
    driver.check(driver.load_module(&loaded, file(name).c_str()), "load " + name);
    code.reset(loaded, [device = &device_](CUmodule held) {
      device->context().dispose([&] { device->driver().unload_module(held); });
    });
    return code;
  }

  CUfunction function_of(CUmodule code, const Kernel& kernel) {
    const auto symbol = index_.symbols.find(kernel.expression);
    if (symbol == index_.symbols.end())
      refuse(fmt::format("{} does not list the kernel {}", kIndexFile, kernel.name));
    const Driver& driver = device_.driver();
    CUfunction function = nullptr;
    driver.check(driver.function(&function, code, symbol->second.c_str()), "find the kernel " + kernel.name);
    // Ops that share a kernel may launch it with different amounts.
    int& most = most_shared_bytes_[function];
    most = std::max(most, kernel.shared_bytes);
    driver.check(driver.set_function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most),
                 fmt::format("give {} its {} bytes of shared memory", kernel.name, most));
    return function;
  }

  int resident_blocks(CUfunction function, const Kernel& kernel) const {
    const Driver& driver = device_.driver();
    int blocks = 0;
    driver.check(driver.resident_blocks(&blocks, function, kernel.threads, kernel.shared_bytes),
                 "ask how many blocks fit of " + kernel.name);
    if (blocks == 0) refuse(fmt::format("a block of {} does not fit on {}", kernel.name, device_.gpu().name));
    return blocks;
  }

  std::shared_ptr<void> upload(const std::string& bytes) {
    std::shared_ptr<void>& memory = constants_[bytes];
    if (memory != nullptr || bytes.empty()) return memory;
    memory.reset(device_.allocate(bytes.size()), [device = &device_](void* held) { device->release(held); });
    device_.copy(memory.get(), bytes.data(), bytes.size(), KC_COPY_TO_DEVICE, nullptr);
    return memory;
  }

  Device& device_;
  std::span<const kc_file* const> files_;
  Index index_;
  std::map<std::string, std::shared_ptr<CUmod_st>> code_;
  std::map<std::string, std::shared_ptr<void>> constants_;
  std::map<CUfunction, int> most_shared_bytes_;
};

class StreamQueue : public Queue {
 public:
  StreamQueue(const Device& device, const LoadedOp& op, const kc_launch& launch, kc_launch_record& record)
      : Queue(device.driver(), op.constants.get(), device.gpu().multiprocessors),
        op_(op),
        stream_(static_cast<CUstream>(launch.stream)),
        graph_(static_cast<Graph*>(plugin::recording_of(launch))),
        record_(record) {
    record.kernel = op.kernels.front().kernel.name.c_str();
    record.launches = 0;
  }

  void zero(void* memory, size_t bytes) override {
    const auto address = reinterpret_cast<CUdeviceptr>(memory);
    driver().check(
        graph_ != nullptr ? graph_->add_zeroing(address, bytes) : driver().fill(address, 0, bytes, stream_),
        "zero GPU memory");
  }

 private:
  int64_t blocks_for(const LoadedKernel& loaded, int64_t items, Grid grid) const {
    if (grid == Grid::kWhole) return items;
    // Enough blocks that the last wave is a small share, and far fewer than a grid may have.
    constexpr int64_t kMostBlocksEach = 128;
    const int64_t most = (grid == Grid::kPersistent ? loaded.resident_blocks : kMostBlocksEach) * multiprocessors();
    return std::min(items, most - most % loaded.kernel.cluster_blocks);
  }

  void enqueue(size_t kernel, int64_t items, Grid grid, const void* arguments) override {
    if (items == 0) return;
    const LoadedKernel& loaded = op_.kernels[kernel];
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {static_cast<unsigned>(loaded.kernel.cluster_blocks), 1, 1};
    const CUlaunchConfig config{static_cast<unsigned>(blocks_for(loaded, items, grid)),
                                1,
                                1,
                                static_cast<unsigned>(loaded.kernel.threads),
                                1,
                                1,
                                static_cast<unsigned>(loaded.kernel.shared_bytes),
                                stream_,
                                &cluster,
                                loaded.kernel.cluster_blocks > 1 ? 1U : 0U};
    void** const parameters = const_cast<void**>(&arguments);
    driver().check(graph_ != nullptr ? graph_->add_kernel(config, loaded.function, parameters)
                                     : driver().launch(&config, loaded.function, parameters, nullptr),
                   loaded.action);
    ++record_.launches;
    if (!loaded.kernel.is_helper && !std::exchange(is_named_, true)) record_.kernel = loaded.kernel.name.c_str();
  }

  const LoadedOp& op_;
  CUstream stream_;
  Graph* graph_;  // if it is set, work goes to it and not to the stream
  kc_launch_record& record_;
  bool is_named_ = false;
};

class Module : public plugin::Module {
 public:
  Module(const Device& device, std::vector<LoadedOp> ops) : device_(device), ops_(std::move(ops)) {}

  size_t opaque_size(size_t op, size_t output, const kc_operand& operand) const override {
    return ops_.at(op).operation->opaque_size(output, operand);
  }

  size_t scratch_size(const kc_launch& launch) const override {
    return ops_.at(launch.op).operation->checked_scratch_size(launch);
  }

  std::vector<plugin::Variant> list_variants(const kc_launch& launch) const override {
    return ops_.at(launch.op).operation->checked_variants(launch, device_.gpu().multiprocessors);
  }

  void launch(const kc_launch& launch, kc_launch_record& record) const override {
    const LoadedOp& op = ops_.at(launch.op);
    if (static_cast<size_t>(launch.variant) >= op.kernels.size())
      refuse(fmt::format("there is no variant {}", launch.variant));
    const PrimaryContext::Scope scope(device_.context());
    StreamQueue queue(device_, op, launch, record);
    op.operation->checked_launch(launch, queue);
  }

 private:
  const Device& device_;
  std::vector<LoadedOp> ops_;
};

}  // namespace

std::unique_ptr<plugin::Module> load_module(Device& device, const Target& target, const kc_load_request& request) {
  // Every op is read first, so that nothing is loaded for a plan that is refused.
  std::vector<std::unique_ptr<Operation>> operations;
  for (const plugin::Op& op : plugin::ops_of(request.ops, request.op_count))
    operations.push_back(make_operation(target, op));
  const PrimaryContext::Scope scope(device.context());
  Loader loader(device, request);
  std::vector<LoadedOp> ops;
  ops.reserve(operations.size());
  for (std::unique_ptr<Operation>& operation : operations) ops.push_back(loader.load(std::move(operation)));
  return std::make_unique<Module>(device, std::move(ops));
}

}  // namespace kernelc::cuda
