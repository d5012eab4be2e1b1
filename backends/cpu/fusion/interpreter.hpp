// Runs fused expressions. Each instruction is a loop over a run of places, whose values stay in the first cache.
// Where the machine allows, those loops are compiled into one, whose values stay in registers (jit/).
//
//   const Interpreter epilogue(machine, op.epilogue);                 when the op is made
//   const ExprArguments arguments = epilogue.bind(launch);         for each launch
//   Evaluator evaluator(epilogue, arguments, scratch);                for each task
//   evaluator.run(place_of({batch, row, column}), rows, columns, {sums, stride});
#pragma once

#include <algorithm>
#include <memory>

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/fusion/segment.hpp"

namespace kernelc::cpu {
namespace jit {
class CompiledLoop;
struct Stream;
}  // namespace jit

using backends::ExprArguments;
using backends::kColumnAxis;
using backends::kRowAxis;
using backends::Strided;
using Place = backends::Place<backends::kAxes>;

inline Place place_of(std::initializer_list<int64_t> last_axes) {
  Place place{};
  std::ranges::copy(last_axes, std::end(place.at) - last_axes.size());
  return place;
}

// Rows of what an op hands to a fused expression, or takes from it.
struct Handed {
  void* data = nullptr;
  int64_t stride = 0;      // between rows, in elements
  void* second = nullptr;  // `in T 1`, which is laid out alike
};

class Interpreter {
 public:
  // What the fused expression yields is cast to `yield_as`, which is f64, f32, i64 or i32.
  Interpreter(const Machine& machine, const backends::FusedExpr& expr, kc_element yield_as = KC_ELEMENT_F32);

  ExprArguments bind(const kc_launch& launch) const { return slots_.bind(launch); }
  const backends::ExprSlots& slots() const { return slots_; }
  // Of one Evaluator: a multiple of 64, and to be aligned to that.
  int64_t scratch_bytes() const { return frame_offset(run_count_) + frame_bytes_; }
  bool is_compiled() const { return loop_ != nullptr; }
  // Roughly, for one place.
  double cycles() const {
    return 0.2 * static_cast<double>(loads_.size() + calls_.size() + stores_.size() + addressing_.size());
  }

 private:
  friend class Evaluator;
  friend class Addressing;
  class Builder;
  class Compiler;

  static constexpr int64_t kRun = 256;
  // A loop may write up to a unit too far, and runs that are a power of two apart would share cache sets.
  static constexpr int64_t kRunBytes = (kRun + kRunUnit) * sizeof(double) + 64;
  static constexpr int kHandedSlot = -1;
  static constexpr int kSecondHandedSlot = -2;
  static constexpr int kYieldedSlot = -3;
  static constexpr int kNoStream = -1;

  struct Transfer {
    int run;
    int slot;
    kc_element type;  // in memory; that of an integer if a narrow float moves as its bits
    int bytes;        // of that
    Convert convert;  // null if the run has the same type
    bool is_index = false;
    bool may_borrow = false;  // whether calls may read it where it lies
    int stream = kNoStream;   // of the compiled loop
  };

  struct Uniform {
    Transfer transfer;  // a constant has no slot
    uint64_t bits;
  };

  struct Call {
    Map map;
    int run;
    std::array<int, 3> operands;
    MapMeaning meaning;
  };

  // An instruction that finds places, checks an index, or loads or stores at computed coordinates.
  struct AddressStep {
    backends::Opcode opcode;  // kConst for any uniform
    kc_element type;
    kc_element operand_type = KC_ELEMENT_NONE;
    Call call{};          // of every step, `call.run` is its value
    Transfer transfer{};  // if it loads or stores
    std::vector<int> coordinates;
    int raw_run = 0;           // of a `load_at`: where its elements wait to be converted
    bool is_read = false;      // by a later step
    bool is_exported = false;  // to the calls and stores
    Transfer exported{};       // how the compiled loop reads its run
  };

  bool is_indexed() const { return !addressing_.empty() || !indexed_stores_.empty(); }
  // The scratch holds the runs, one more for staging, where each run's values are, and the compiled loop's frame.
  int64_t frame_offset(int64_t runs) const {
    return (runs + 1) * kRunBytes + round_up(runs * (sizeof(void*) + (is_indexed() ? sizeof(Line) : 0)), 64);
  }
  // Leaves all as it was, and warns, if the system refuses.
  void compile(const Machine& machine);

  backends::ExprSlots slots_;
  decltype(IntegerKernels::add_axis) add_axis_;
  int64_t run_count_ = 0;
  std::vector<Uniform> uniforms_;
  std::vector<Call> uniform_calls_;
  std::vector<Transfer> loads_;
  std::vector<Call> calls_;
  std::vector<Transfer> stores_;
  std::vector<AddressStep> addressing_;  // they come before the loads
  std::vector<AddressStep> indexed_stores_;
  bool is_traceable_ = true;  // whether all that the steps read can be a Line
  // It stands for the calls and for all conversions. A store's run is then where its elements wait to be copied.
  std::shared_ptr<const jit::CompiledLoop> loop_;
  int64_t frame_bytes_ = 0;
};

class Addressing;

// One thread's use of an Interpreter. It refers to all that it is made from.
class Evaluator {
 public:
  Evaluator(const Interpreter& interpreter, const ExprArguments& arguments, void* scratch);

  // Evaluates any number of rows and columns along the last two axes. `in` and `yielded` may be the same memory.
  void run(const Place& first, int64_t rows, int64_t columns, Handed in = {}, Handed yielded = {});
  // The same, but it writes no tensor. It is for a first pass, whose stores could overwrite the second's loads.
  void preview(const Place& first, int64_t rows, int64_t columns, Handed yielded);

 private:
  friend class Addressing;

  // Some places of a call.
  struct Patch {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
  };

  // Where a tensor has the first place of a call.
  struct Plane {
    int64_t offset_of(const Patch& patch) const {
      return offset + patch.row * row_stride + patch.column * column_stride;
    }

    char* data;
    int64_t offset;
    int64_t row_stride;
    int64_t column_stride;
  };

  char* memory_of(int64_t run) const { return scratch_ + run * Interpreter::kRunBytes; }
  char* staging() const { return memory_of(interpreter_.run_count_); }
  void spread_uniforms(int64_t count);
  void run_calls(std::span<const Interpreter::Call> calls, int64_t count) const;
  void load(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const;
  void store(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const;
  bool writes(const Interpreter::Transfer& store) const { return writes_tensors_ || store.slot < 0; }

  // The planes are indexed by slot. This cuts any area into patches that fit a run.
  void run_patches(const Plane* planes, Addressing& addressing, const Patch& area);
  void interpret(const Plane* planes, Addressing& addressing, const Patch& patch) const;

  // With a compiled loop (streams.cpp).
  bool can_stream(const Plane* planes) const;
  void run_segments(const Plane* planes, Addressing& addressing, int64_t rows, int64_t columns);
  void run_streamed(const Plane* planes, Addressing& addressing, const Patch& area);
  void run_staged(const Plane* planes, Addressing& addressing, const Patch& patch) const;
  void stream_in_place(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const;
  void stream_run(const Interpreter::Transfer& transfer, const void* run, const Patch& patch) const;

  const Interpreter& interpreter_;
  const ExprArguments& arguments_;
  char* scratch_;
  bool writes_tensors_ = true;
  const void** values_;  // for each run, its own memory or what it has borrowed
  jit::Stream* streams_;
  int64_t spread_count_ = 0;  // the places of each uniform's run that are filled
};

}  // namespace kernelc::cpu
