// Turns a fused expression into loads, calls and stores over as few runs as it needs.
#include "backends/cpu/fusion/interpreter.hpp"

#include <algorithm>

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::cpu {
namespace {

using backends::Instruction;
using backends::is_narrow;
using backends::Opcode;

void load_bools(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) static_cast<bool*>(to)[i] = static_cast<const uint8_t*>(from)[i] != 0;
}

// A cast would saturate an infinity.
void store_exact_e5m2(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<uint8_t*>(to)[i] = numerics::F16::nearest(static_cast<const float*>(from)[i]).bits >> 8;
}

bool is_float_run(kc_element element) { return element == KC_ELEMENT_F32 || is_narrow(element); }

}  // namespace

class Interpreter::Builder {
 public:
  Builder(const Machine& machine, const backends::FusedExpr& expr, kc_element yield_as, Interpreter& built)
      : kernels_(expr_kernels(machine)), instructions_(expr.instructions), built_(built) {
    for (size_t i = 0; i < instructions_.size(); ++i) add(i, yield_as);
    assign_runs();
  }

 private:
  // Until assign_runs, every value has a run of its own.
  int new_value(bool is_uniform) {
    is_uniform_.push_back(is_uniform);
    return static_cast<int>(is_uniform_.size()) - 1;
  }

  void add(size_t number, kc_element yield_as) {
    const Instruction& each = instructions_[number];
    if (each.operand_count == 0) {
      values_.push_back(add_source(each));
    } else if (each.opcode == Opcode::kStore) {
      add_store(each);
      values_.push_back(0);
    } else if (each.opcode == Opcode::kYield) {
      const int value = add_call({Opcode::kCast, yield_as, each.operands, 1});
      built_.stores_.push_back({value, kHandedSlot, backends::bytes_of(yield_as), nullptr});
      values_.push_back(0);
    } else if (each.opcode == Opcode::kBitcast) {
      const int bits = bits_of(each.operands[0]);
      values_.push_back(is_narrow(each.type) ? add_map(bits_map(each.type, false), {bits, bits, bits}) : bits);
    } else {
      const int value = add_call(each);
      const bool rounds = needs_rounding(each) && !is_only_stored(number);
      values_.push_back(rounds ? add_map(kernels_.rounding(each.type), {value, value, value}) : value);
    }
  }

  // A value as memory holds it. A narrow float's run holds f32, through which a NaN would lose its payload.
  int bits_of(int number) {
    const Instruction& each = instructions_[number];
    const int value = values_[number];
    if (!is_narrow(each.type)) return value;
    if (each.opcode == Opcode::kBitcast) return bits_of(each.operands[0]);
    if (each.opcode == Opcode::kLoad) return add_source(each, false);
    return add_map(bits_map(each.type, true), {value, value, value});
  }

  static bool needs_rounding(const Instruction& each) {
    return is_narrow(each.type) && each.operand_count > 0 && each.opcode != Opcode::kSelect &&
           each.opcode != Opcode::kBitcast;
  }

  // Then the stores do the rounding.
  bool is_only_stored(size_t number) const {
    return std::ranges::all_of(instructions_, [&](const Instruction& user) {
      return user.opcode == Opcode::kStore ||
             std::count(user.operands.begin(), user.operands.begin() + user.operand_count, number) == 0;
    });
  }

  int add_source(const Instruction& each, bool widens = true) {
    const bool is_constant = each.opcode == Opcode::kConst;
    const bool is_uniform = is_constant || built_.slots_.is_uniform(each);
    const Transfer transfer{new_value(is_uniform),
                            is_constant                  ? kHandedSlot
                            : each.opcode == Opcode::kIn ? (each.integer == 0 ? kHandedSlot : kSecondHandedSlot)
                                                         : built_.slots_.slot_of(each),
                            backends::bytes_of(each.type),
                            is_narrow(each.type) && widens ? kernels_.widening(each.type)
                            : each.type == KC_ELEMENT_I1   ? load_bools
                                                           : nullptr,
                            each.opcode == Opcode::kIndex};
    if (is_uniform) {
      built_.uniforms_.push_back({transfer, is_constant ? backends::bits_of_constant(each) : 0});
    } else {
      built_.loads_.push_back(transfer);
    }
    return transfer.run;
  }

  void add_store(const Instruction& each) {
    const Instruction& source = instructions_[each.operands[0]];
    const bool stores_bits = source.opcode == Opcode::kBitcast;
    Convert convert = is_narrow(each.type) && !stores_bits ? kernels_.narrowing(each.type) : nullptr;
    if (each.type == KC_ELEMENT_F8E5M2 && !stores_bits && !needs_rounding(source)) convert = store_exact_e5m2;
    built_.stores_.push_back({stores_bits ? bits_of(each.operands[0]) : values_[each.operands[0]],
                              built_.slots_.slot_of(each), backends::bytes_of(each.type), convert});
  }

  int add_call(const Instruction& each) {
    std::array<int, 3> operands{};
    for (int i = 0; i < 3; ++i) operands[i] = values_[each.operands[i < each.operand_count ? i : 0]];
    const kc_element from = instructions_[each.operands[0]].type;
    const bool is_cast = each.opcode == Opcode::kCast || each.opcode == Opcode::kUnsignedCast;
    if (is_cast && (from == each.type || (is_float_run(from) && is_float_run(each.type)))) return operands[0];
    const kc_element working = each.opcode == Opcode::kCmpf ? from : each.type;
    const Map vector = is_float_run(working)       ? kernels_.f32_map(each.opcode)
                       : working == KC_ELEMENT_F64 ? kernels_.f64_map(each.opcode)
                                                   : nullptr;
    return add_map(vector != nullptr ? vector : scalar_map(each, from), operands, each.integer);
  }

  int add_map(Map map, const std::array<int, 3>& operands, int64_t outcomes = 0) {
    const bool is_uniform = std::ranges::all_of(operands, [&](int value) { return is_uniform_[value]; });
    const Call call{map, new_value(is_uniform), operands, outcomes};
    (is_uniform ? built_.uniform_calls_ : built_.calls_).push_back(call);
    return call.run;
  }

  // Only the results of calls share runs, since a load may borrow, and a uniform is computed once.
  void assign_runs() {
    std::vector<size_t> last_use(is_uniform_.size());
    for (size_t i = 0; i < built_.calls_.size(); ++i) {
      for (const int value : built_.calls_[i].operands) last_use[value] = i;
    }
    for (const Transfer& store : built_.stores_) last_use[store.run] = SIZE_MAX;

    std::vector<int> runs(is_uniform_.size());
    const auto give_own = [&](int& value) { value = runs[value] = static_cast<int>(built_.run_count_++); };
    const auto look_up = [&](Call& call) {
      for (int& value : call.operands) value = runs[value];
    };
    for (Uniform& uniform : built_.uniforms_) give_own(uniform.transfer.run);
    for (Call& call : built_.uniform_calls_) {
      look_up(call);
      give_own(call.run);
    }
    for (Transfer& load : built_.loads_) {
      // One store could overwrite what another is still to read.
      load.may_borrow = load.convert == nullptr && (last_use[load.run] != SIZE_MAX || built_.stores_.size() == 1);
      give_own(load.run);
    }

    const int64_t first_shared = built_.run_count_;
    std::vector<size_t> busy_until;
    for (size_t i = 0; i < built_.calls_.size(); ++i) {
      Call& call = built_.calls_[i];
      look_up(call);
      const size_t free =
          std::ranges::find_if(busy_until, [&](size_t end) { return end < i; }) - busy_until.begin();
      if (free == busy_until.size()) busy_until.emplace_back();
      busy_until[free] = last_use[call.run];
      call.run = runs[call.run] = static_cast<int>(first_shared + free);
    }
    built_.run_count_ += std::ssize(busy_until);
    for (Transfer& store : built_.stores_) store.run = runs[store.run];
  }

  const ExprKernels& kernels_;
  const std::vector<Instruction>& instructions_;
  Interpreter& built_;
  std::vector<int> values_;  // of each instruction
  std::vector<bool> is_uniform_;
};

Interpreter::Interpreter(const Machine& machine, const backends::FusedExpr& expr, kc_element yield_as)
    : slots_(expr) {
  const Builder builder(machine, expr, yield_as, *this);
}

}  // namespace kernelc::cpu
