#include "backends/cuda/host/module.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cuda/host/graph.hpp"
#include "backends/cuda/host/kernel_store.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {
namespace {

[[noreturn]] void refuse(const std::string& why) { throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, why); }

struct LoadedOp {
  std::unique_ptr<Operation> operation;
  KernelStore* store;
  std::vector<LoadedKernel*> kernels;
  std::shared_ptr<void> constants;

  const LoadedKernel& loaded(size_t kernel) const {
    if (!kernels[kernel]->is_loaded) store->require({&kernels[kernel], 1});
    return *kernels[kernel];
  }
};

// Starts nothing, and notes which kernels a launch would start.
class DryQueue : public Queue {
 public:
  DryQueue(const Device& device, const LoadedOp& op, std::vector<LoadedKernel*>& selected)
      : Queue(device.driver(), op.constants.get(), device.gpu().multiprocessors), op_(op), selected_(selected) {}

  void zero(void* /*memory*/, size_t /*bytes*/) override {}

 private:
  void enqueue(size_t kernel, int64_t items, Grid /*grid*/, const void* /*arguments*/) override {
    if (items > 0) selected_.push_back(op_.kernels.at(kernel));
  }

  const LoadedOp& op_;
  std::vector<LoadedKernel*>& selected_;
};

class StreamQueue : public Queue {
 public:
  StreamQueue(const Device& device, const LoadedOp& op, const kc_launch& launch, kc_launch_record& record)
      : Queue(device.driver(), op.constants.get(), device.gpu().multiprocessors),
        op_(op),
        stream_(static_cast<CUstream>(launch.stream)),
        graph_(static_cast<Graph*>(plugin::recording_of(launch))),
        record_(record) {
    record.kernel = op.kernels.front()->kernel.name.c_str();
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
    const int64_t most = (grid == Grid::kLimited ? kMostBlocksEach : loaded.resident_blocks) * multiprocessors();
    return std::min(items, most - most % loaded.kernel.cluster_blocks);
  }

  void enqueue(size_t kernel, int64_t items, Grid grid, const void* arguments) override {
    if (items == 0) return;
    const LoadedKernel& loaded = op_.loaded(kernel);
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (loaded.kernel.cluster_blocks > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {static_cast<unsigned>(loaded.kernel.cluster_blocks), 1, 1};
    }
    if (grid == Grid::kCooperative) {
      // It is no dependent, since its blocks need the whole device.
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
      attributes[count++].value.cooperative = 1;
    } else if (loaded.is_dependent) {
      // Whatever is ahead on the stream, the host's own work too: the kernel waits for it before touching memory.
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    const CUlaunchConfig config{static_cast<unsigned>(blocks_for(loaded, items, grid)),
                                1,
                                1,
                                static_cast<unsigned>(loaded.kernel.threads),
                                1,
                                1,
                                static_cast<unsigned>(loaded.kernel.shared_bytes),
                                stream_,
                                attributes.data(),
                                count};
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
  Module(Device& device, const Target& target, const kc_load_request& request,
         std::vector<std::unique_ptr<Operation>> operations)
      : device_(device), store_(std::make_unique<KernelStore>(device, target, request)) {
    std::map<std::string, std::shared_ptr<void>> constants;
    for (std::unique_ptr<Operation>& operation : operations) {
      std::vector<LoadedKernel*> kernels = store_->add(operation->unit(), request);
      const auto [entry, is_new] = constants.try_emplace(operation->constants());
      if (is_new) entry->second = upload(device, entry->first);
      ops_.push_back({std::move(operation), store_.get(), std::move(kernels), entry->second});
    }
  }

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

  void compile_for(std::span<const kc_launch* const> launches) const override {
    const PrimaryContext::Scope scope(device_.context());
    std::vector<LoadedKernel*> selected;
    for (const kc_launch* launch : launches) {
      const LoadedOp& op = ops_.at(launch->op);
      DryQueue queue(device_, op, selected);
      try {
        op.operation->checked_launch(*launch, queue);
      } catch (const plugin::Failure&) {
        // The call may never reach this launch. If it does, the failure is reported with its line.
        continue;
      }
    }
    store_->require(selected);
  }

  void compile_all() const override { store_->require_all(); }

 private:
  static std::shared_ptr<void> upload(Device& device, const std::string& bytes) {
    if (bytes.empty()) return nullptr;
    std::shared_ptr<void> memory(device.allocate(bytes.size()), [&device](void* held) { device.release(held); });
    device.copy(memory.get(), bytes.data(), bytes.size(), KC_COPY_TO_DEVICE, nullptr);
    return memory;
  }

  const Device& device_;
  std::unique_ptr<KernelStore> store_;
  std::vector<LoadedOp> ops_;
};

}  // namespace

std::unique_ptr<plugin::Module> load_module(Device& device, const Target& target, const kc_load_request& request) {
  // Every op is read first, so that nothing is loaded for a plan that is refused.
  std::vector<std::unique_ptr<Operation>> operations;
  for (const plugin::Op& op : plugin::ops_of(request.ops, request.op_count))
    operations.push_back(make_operation(target, op));
  const PrimaryContext::Scope scope(device.context());
  return std::make_unique<Module>(device, target, request, std::move(operations));
}

}  // namespace kernelc::cuda
