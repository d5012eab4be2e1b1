// The host's side of an op: which kernels it needs, how large its intermediates are, and how it is launched.
// Each op has a file in ops/<family>/, with its kernels beside it.
#pragma once

#include "backends/common/checks.hpp"
#include "backends/cuda/device/arguments.hpp"
#include "backends/cuda/host/target.hpp"

namespace kernelc::cuda {

struct Driver;

struct Kernel {
  Kernel(std::string_view function, std::string_view type = {}, int block_threads = kBlockThreads,
         int dynamic_shared_bytes = 0);

  // For a kernel that runs a main loop.
  template <class Shape>
  static Kernel tiled(std::string_view function, std::string_view type = {}) {
    return {function, type, Shape::kThreads, Shape::kSharedBytes};
  }

  std::string name;        // for reports: function<type>
  std::string expression;  // the same for NVRTC, with namespaces
  int threads;
  int shared_bytes;
  int cluster_blocks = 1;  // its work items come in whole clusters
  bool is_helper = false;  // a report never names it
};

// Kernels that are compiled and cached together. The name decides the rest.
struct TranslationUnit {
  std::string name;
  std::string file;
  std::vector<Kernel> kernels;
  std::string generated;  // source that follows the file's, within its namespace, such as a fused expression
};

// For a unit with generated source, which its name must then decide too.
TranslationUnit generated_unit(std::string_view stem, std::string_view file, std::vector<Kernel> kernels,
                               std::string generated);

// Starts the kernels of one op on the caller's stream.
class Queue {
 public:
  Queue(const Driver& driver, const void* constants, int multiprocessors)
      : driver_(driver), constants_(constants), multiprocessors_(multiprocessors) {}
  virtual ~Queue() = default;

  // `kernel` is a place in TranslationUnit::kernels. There is a block for each work item, up to a limit. The first
  // kernel that an op starts, helpers aside, is the one that the report names.
  template <class Arguments>
  void start(size_t kernel, int64_t items, const Arguments& arguments) {
    enqueue(kernel, items, Grid::kLimited, &arguments);
  }

  // With no more blocks than the device holds at once, for a kernel whose blocks are costly to start.
  template <class Arguments>
  void start_persistent(size_t kernel, int64_t items, const Arguments& arguments) {
    enqueue(kernel, items, Grid::kPersistent, &arguments);
  }

  // With a block for each of at most 2^31 - 1 items, for a kernel that does not stride.
  template <class Arguments>
  void start_whole(size_t kernel, int64_t items, const Arguments& arguments) {
    enqueue(kernel, items, Grid::kWhole, &arguments);
  }

  // As start_persistent, but all the blocks are sure to run at once, so they may wait for each other.
  template <class Arguments>
  void start_cooperative(size_t kernel, int64_t items, const Arguments& arguments) {
    enqueue(kernel, items, Grid::kCooperative, &arguments);
  }

  virtual void zero(void* memory, size_t bytes) = 0;

  const Driver& driver() const { return driver_; }

  // Operation::constants(), on the device.
  const void* constants() const { return constants_; }
  int64_t multiprocessors() const { return multiprocessors_; }

 protected:
  enum class Grid { kLimited, kPersistent, kWhole, kCooperative };

 private:
  virtual void enqueue(size_t kernel, int64_t items, Grid grid, const void* arguments) = 0;

  const Driver& driver_;
  const void* constants_;
  int multiprocessors_;
};

// The sizes and `launch` are as in kc_plugin.
class Operation {
 public:
  explicit Operation(const Target& target) : target_(target) {}
  virtual ~Operation() = default;

  virtual TranslationUnit unit() const = 0;
  virtual std::string constants() const { return {}; }
  virtual size_t opaque_size(size_t /*output*/, const kc_operand& /*operand*/) const { return 0; }
  // These three throw if the operands don't fit each other.
  virtual size_t checked_scratch_size(const kc_launch& launch) const = 0;
  virtual std::vector<plugin::Variant> checked_variants(const kc_launch& launch, int multiprocessors) const = 0;
  virtual void checked_launch(const kc_launch& launch, Queue& queue) const = 0;

  const Target& target() const { return target_; }

 private:
  Target target_;
};

// `Op` is one of the readers in backends/common, or a generated struct that needs no further rules.
template <class Op>
class OperationOf : public Operation {
 public:
  using Launch = typename Op::Launch;

  template <class Source>
  OperationOf(const Target& target, const Source& op) : Operation(target), op_(op) {}

  size_t checked_scratch_size(const kc_launch& given) const final { return scratch_size(checked(given)); }
  std::vector<plugin::Variant> checked_variants(const kc_launch& given, int multiprocessors) const final {
    return variants(checked(given), multiprocessors);
  }
  void checked_launch(const kc_launch& given, Queue& queue) const final { launch(checked(given), queue); }

  // Throws for sizes that the op allows and its kernels don't.
  virtual void check_limits(const Launch& /*launch*/) const {}
  virtual size_t scratch_size(const Launch& /*launch*/) const { return 0; }
  // The best first. An id is an index into TranslationUnit::kernels.
  virtual std::vector<plugin::Variant> variants(const Launch& /*launch*/, int /*multiprocessors*/) const {
    return {};
  }
  virtual void launch(const Launch& launch, Queue& queue) const = 0;

  const Op& op() const { return op_; }

 private:
  Launch checked(const kc_launch& given) const {
    Launch named = backends::checked_launch(op_, given);
    check_limits(named);
    return named;
  }

  Op op_;
};

// Throws plugin::Failure if the target can't run the op.
std::unique_ptr<Operation> make_operation(const Target& target, const plugin::Op& op);

// Every op of the plan has one, named make_ and the op's name with `_` for `.`. One that is missing is a link
// error.
using MakeOperation = std::unique_ptr<Operation>(const Target& target, const plugin::Op& op);

}  // namespace kernelc::cuda
