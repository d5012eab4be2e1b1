// Replaces an interpreter's calls and conversions by one compiled loop.
#include <fmt/format.h>

#include <atomic>
#include <system_error>

#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/fusion/jit/loop_builder.hpp"

namespace kernelc::cpu {

using backends::Opcode;
using backends::working_type;

// It changes copies of the interpreter's lists, and hands them over only once the loop exists.
class Interpreter::Compiler {
 public:
  explicit Compiler(Interpreter& interpreter)
      : interpreter_(interpreter),
        next_run_(static_cast<int>(interpreter.run_count_)),
        run_count_(interpreter.run_count_ + std::ssize(interpreter.stores_) +
                   std::ssize(interpreter.indexed_stores_)),
        values_(interpreter.run_count_),
        uniforms_(interpreter.uniforms_),
        loads_(interpreter.loads_),
        stores_(interpreter.stores_),
        addressing_(interpreter.addressing_),
        indexed_stores_(interpreter.indexed_stores_) {}

  void compile() {
    for (const Uniform& each : uniforms_) add_uniform(each);
    for (const Call& call : interpreter_.uniform_calls_) read_run(call.run, call.meaning.type);
    for (AddressStep& step : addressing_) add_step(step);
    for (Transfer& load : loads_) add_load(load);
    for (const Call& call : interpreter_.calls_) {
      const auto [a, b, c] = call.operands;
      values_[call.run] = builder_.apply(call.map, call.meaning, {values_[a], values_[b], values_[c]});
    }
    for (Transfer& store : stores_) add_store(store);
    for (AddressStep& step : indexed_stores_) add_store(step.transfer);
    std::erase_if(uniforms_, [&](const Uniform& each) { return is_constant(each) && !is_read_outside(each); });

    interpreter_.loop_ = std::make_shared<jit::CompiledLoop>(builder_.compile());
    interpreter_.frame_bytes_ = interpreter_.loop_->frame_bytes();
    interpreter_.run_count_ = run_count_;
    interpreter_.uniforms_ = std::move(uniforms_);
    interpreter_.loads_ = std::move(loads_);
    interpreter_.stores_ = std::move(stores_);
    interpreter_.addressing_ = std::move(addressing_);
    interpreter_.indexed_stores_ = std::move(indexed_stores_);
  }

 private:
  static bool is_constant(const Uniform& uniform) { return uniform.transfer.slot == kHandedSlot; }

  bool is_read_outside(const Uniform& uniform) const {
    const int run = uniform.transfer.run;
    return std::ranges::any_of(addressing_,
                               [&](const AddressStep& step) {
                                 return step.call.run == run || (step.call.map != nullptr &&
                                                                 std::ranges::count(step.call.operands, run) > 0);
                               }) ||
           std::ranges::any_of(interpreter_.uniform_calls_,
                               [&](const Call& call) { return std::ranges::count(call.operands, run) > 0; });
  }

  void read_run(int run, kc_element type) {
    values_[run] = builder_.uniform(run * kRunBytes - interpreter_.frame_offset(run_count_), working_type(type));
  }

  void add_uniform(const Uniform& uniform) {
    const Transfer& transfer = uniform.transfer;
    if (!is_constant(uniform)) return read_run(transfer.run, transfer.type);
    uint64_t bits = uniform.bits;
    if (transfer.convert != nullptr) transfer.convert(&bits, &uniform.bits, 1);
    values_[transfer.run] = builder_.constant(bits, working_type(transfer.type));
  }

  void add_load(Transfer& load) {
    load.stream = builder_.stream_count();
    values_[load.run] = load.is_index ? builder_.index() : builder_.load(load.type, load.convert);
    load.convert = nullptr;
    load.may_borrow = false;
  }

  void add_step(AddressStep& step) {
    if (!step.is_exported) return;
    Transfer& transfer = step.transfer;
    if (step.opcode == Opcode::kLoadAt && !step.is_read) {
      add_load(transfer);
      step.exported = transfer;
      transfer.may_borrow = true;
      step.raw_run = step.call.run;
      return;
    }
    // The step has made a run of it already. A narrow type makes the rows untraceable, so only staging meets one.
    const kc_element type = working_type(step.call.map != nullptr ? step.call.meaning.type : transfer.type);
    step.exported = {.run = step.call.run, .type = type, .bytes = backends::bytes_of(type)};
    add_load(step.exported);
  }

  void add_store(Transfer& store) {
    store.stream = builder_.stream_count();
    builder_.store(values_[store.run], store.type, store.convert);
    store.run = next_run_++;
    store.convert = nullptr;
  }

  Interpreter& interpreter_;
  jit::LoopBuilder builder_;
  int next_run_;
  int64_t run_count_;
  std::vector<jit::LoopBuilder::Value> values_;  // that each run would hold
  std::vector<Uniform> uniforms_;
  std::vector<Transfer> loads_;
  std::vector<Transfer> stores_;
  std::vector<AddressStep> addressing_;
  std::vector<AddressStep> indexed_stores_;
};

void Interpreter::compile(const Machine& machine) try {
  Compiler(*this).compile();
} catch (const std::system_error& refusal) {
  static std::atomic_flag has_warned;
  if (machine.host == nullptr || has_warned.test_and_set()) return;
  const std::string warning = fmt::format(
      "the system refuses executable memory ({}), so the cpu plugin interprets fused expressions, which is slower; "
      "KERNELC_CPU_JIT=0 does so without asking",
      refusal.what());
  machine.host->log(machine.host->self, KC_PLUGIN_LOG_WARNING, warning.c_str());
}

}  // namespace kernelc::cpu
