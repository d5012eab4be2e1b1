// Turns a fused expression into loads, calls and stores over as few runs as it needs.
#include "backends/cpu/fusion/interpreter.hpp"

#include <algorithm>

namespace kernelc::cpu {
namespace {

using backends::Instruction;
using backends::is_narrow;
using backends::Opcode;

bool is_float_run(kc_element element) { return element == KC_ELEMENT_F32 || is_narrow(element); }

// The integer that holds the bits of a narrow float.
kc_element bits_type(kc_element narrow) { return backends::bytes_of(narrow) == 2 ? KC_ELEMENT_I16 : KC_ELEMENT_I8; }

Map map_for(const Machine& machine, const MapMeaning& meaning) {
  const Opcode opcode = meaning.opcode;
  const kc_element working = opcode == Opcode::kCmpf ? meaning.operand_type : meaning.type;
  if (!backends::is_float(working) || opcode == Opcode::kCast || opcode == Opcode::kUnsignedCast)
    return integer_kernels(machine).map(meaning);
  const auto from = [&](const auto& table) {
    return (working == KC_ELEMENT_F64 ? table.f64_map : table.f32_map)(opcode);
  };
  const Map own = from(expr_kernels(machine));
  return own != nullptr ? own : from(function_kernels(machine));
}

}  // namespace

class Interpreter::Builder {
 public:
  Builder(const Machine& machine, const backends::FusedExpr& expr, kc_element yield_as, Interpreter& built)
      : machine_(machine),
        kernels_(expr_kernels(machine)),
        instructions_(expr.instructions),
        finds_places_(expr.addressing()),
        built_(built) {
    for (size_t i = 0; i < instructions_.size(); ++i) add(i, yield_as);
    assign_runs();
  }

 private:
  // Until assign_runs, every value has a run of its own.
  int new_value(bool is_uniform) {
    is_uniform_.push_back(is_uniform);
    steps_.push_back(kNoStep);
    return static_cast<int>(is_uniform_.size()) - 1;
  }

  void add(size_t number, kc_element yield_as) {
    const Instruction& each = instructions_[number];
    current_ = number;
    if (each.is_indexed() || each.opcode == Opcode::kCheckIndex) {
      values_.push_back(add_indexed(each));
    } else if (each.operand_count == 0) {
      values_.push_back(add_source(each));
    } else if (each.opcode == Opcode::kStore) {
      built_.stores_.push_back(transfer_to(each));
      values_.push_back(0);
    } else if (each.opcode == Opcode::kYield) {
      const int value = add_call({Opcode::kCast, yield_as, each.operands, 1});
      built_.stores_.push_back({value, kYieldedSlot, yield_as, backends::bytes_of(yield_as), nullptr});
      values_.push_back(0);
    } else if (each.opcode == Opcode::kBitcast) {
      const int bits = bits_of(each.operands[0]);
      const MapMeaning meaning{Opcode::kBitcast, each.type, bits_type(each.type)};
      values_.push_back(
          is_narrow(each.type) ? add_map(kernels_.bits_map(each.type, false), {bits, bits, bits}, meaning) : bits);
    } else {
      const int value = add_call(each);
      const bool rounds = needs_rounding(each) && !is_only_stored(number);
      const MapMeaning meaning{Opcode::kCast, each.type, KC_ELEMENT_F32};
      values_.push_back(rounds ? add_map(kernels_.rounding(each.type), {value, value, value}, meaning) : value);
    }
  }

  // A value as memory holds it. A narrow float's run holds f32, through which a NaN would lose its payload.
  int bits_of(int number) {
    const Instruction& each = instructions_[number];
    const int value = values_[number];
    if (!is_narrow(each.type)) return value;
    if (each.opcode == Opcode::kBitcast) return bits_of(each.operands[0]);
    if (each.opcode == Opcode::kLoad) return add_source(each, false);
    if (each.opcode == Opcode::kLoadAt) return add_indexed(each, false);
    return add_map(kernels_.bits_map(each.type, true), {value, value, value},
                   {Opcode::kBitcast, bits_type(each.type), each.type});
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

  Transfer transfer_from(const Instruction& each, bool is_uniform, bool widens) {
    const bool is_constant = each.opcode == Opcode::kConst;
    return {new_value(is_uniform),
            is_constant                  ? kHandedSlot
            : each.opcode == Opcode::kIn ? (each.integer == 0 ? kHandedSlot : kSecondHandedSlot)
                                         : built_.slots_.slot_of(each),
            is_narrow(each.type) && !widens ? bits_type(each.type) : each.type,
            backends::bytes_of(each.type),
            is_narrow(each.type) && widens ? kernels_.widening(each.type)
            : each.type == KC_ELEMENT_I1   ? kernels_.load_bools
                                           : nullptr,
            each.opcode == Opcode::kIndex};
  }

  int add_source(const Instruction& each, bool widens = true) {
    const bool is_constant = each.opcode == Opcode::kConst;
    const bool is_uniform = is_constant || built_.slots_.is_uniform(each);
    const Transfer transfer = transfer_from(each, is_uniform, widens);
    if (is_uniform) {
      built_.uniforms_.push_back({transfer, is_constant ? backends::bits_of_constant(each) : 0});
    } else if (finds_places_[current_]) {
      add_step({.opcode = each.opcode, .type = each.type, .call = {.run = transfer.run}, .transfer = transfer});
    } else {
      built_.loads_.push_back(transfer);
    }
    return transfer.run;
  }

  Transfer transfer_to(const Instruction& each) {
    const Instruction& source = instructions_[each.operands[0]];
    const bool stores_bits =
        source.opcode == Opcode::kBitcast || source.opcode == Opcode::kLoadAt || each.opcode == Opcode::kStoreAt;
    Convert convert = is_narrow(each.type) && !stores_bits ? kernels_.narrowing(each.type) : nullptr;
    if (each.type == KC_ELEMENT_F8E5M2 && !stores_bits && !needs_rounding(source))
      convert = kernels_.store_exact_e5m2;
    return {stores_bits ? bits_of(each.operands[0]) : values_[each.operands[0]], built_.slots_.slot_of(each),
            is_narrow(each.type) && stores_bits ? bits_type(each.type) : each.type, backends::bytes_of(each.type),
            convert};
  }

  int add_indexed(const Instruction& each, bool widens = true) {
    AddressStep step{each.opcode, each.type};
    for (const int coordinate : each.coordinates) step.coordinates.push_back(read_by_step(coordinate));
    if (each.opcode == Opcode::kStoreAt) {
      step.transfer = transfer_to(each);
      built_.indexed_stores_.push_back(step);
      return 0;
    }
    if (each.opcode == Opcode::kCheckIndex) {
      for (int i = 0; i < 3; ++i) step.call.operands[i] = read_by_step(each.operands[i]);
      step.call.run = step.call.operands[0];
      built_.addressing_.push_back(step);
      return step.call.run;
    }
    step.transfer = transfer_from(each, false, widens);
    // No output is the memory of an indexed input.
    step.transfer.may_borrow = step.transfer.convert == nullptr;
    step.call.run = step.transfer.run;
    step.raw_run = step.transfer.convert == nullptr ? step.call.run : new_value(false);
    return add_step(step);
  }

  int add_step(const AddressStep& step) {
    steps_[step.call.run] = static_cast<int>(built_.addressing_.size());
    built_.addressing_.push_back(step);
    return step.call.run;
  }

  // Gives the instruction's value, which is a uniform or a step's.
  int read_by_step(int instruction) {
    const int value = values_[instruction];
    const kc_element type = instructions_[instruction].type;
    if (steps_[value] == kNoStep) add_step({.opcode = Opcode::kConst, .type = type, .call = {.run = value}});
    AddressStep& step = built_.addressing_[steps_[value]];
    step.is_read = true;
    // The two types differ after a bitcast.
    built_.is_traceable_ = built_.is_traceable_ && can_be_line(type) && can_be_line(step.type);
    return value;
  }

  // A test of coordinates, such as whether a place is inside a pad, is as cheap to trace as they are.
  bool tests_coordinates(const Instruction& each) const {
    const bool is_logic =
        each.opcode == Opcode::kCmpi || each.opcode == Opcode::kAndi || each.opcode == Opcode::kOri;
    return is_logic && each.type == KC_ELEMENT_I1 && std::ranges::all_of(each.reads(), [&](int operand) {
             const int value = values_[operand];
             if (is_uniform_[value]) return can_be_line(instructions_[operand].type);
             return steps_[value] != kNoStep &&
                    (finds_places_[operand] || instructions_[operand].operand_count == 2);
           });
  }

  int add_call(const Instruction& each) {
    std::array<int, 3> operands{};
    for (int i = 0; i < 3; ++i) operands[i] = values_[each.operands[i < each.operand_count ? i : 0]];
    const kc_element from = instructions_[each.operands[0]].type;
    const bool is_cast = each.opcode == Opcode::kCast || each.opcode == Opcode::kUnsignedCast;
    if (is_cast && (from == each.type || (is_float_run(from) && is_float_run(each.type)))) return operands[0];
    const MapMeaning meaning{each.opcode, each.type, from, each.operand_count, each.integer};
    return add_map(map_for(machine_, meaning), operands, meaning);
  }

  int add_map(Map map, const std::array<int, 3>& operands, const MapMeaning& meaning) {
    const bool is_uniform = std::ranges::all_of(operands, [&](int value) { return is_uniform_[value]; });
    const Call call{map, new_value(is_uniform), operands, meaning};
    if (const Instruction& each = instructions_[current_];
        !is_uniform && (finds_places_[current_] || tests_coordinates(each))) {
      for (const int operand : each.reads()) read_by_step(operand);
      for (const int value : operands) {
        if (steps_[value] != kNoStep) built_.addressing_[steps_[value]].is_read = true;
      }
      built_.is_traceable_ = built_.is_traceable_ && can_be_line(each.type);
      return add_step({each.opcode, each.type, instructions_[each.operands[0]].type, call});
    }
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
    for (const AddressStep& store : built_.indexed_stores_) last_use[store.transfer.run] = SIZE_MAX;
    for (const Call& call : built_.calls_) {
      for (const int value : call.operands) mark_exported(value);
    }
    for (size_t value = 0; value < last_use.size(); ++value) {
      if (last_use[value] == SIZE_MAX) mark_exported(static_cast<int>(value));
    }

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
    for (AddressStep& step : built_.addressing_) {
      if (step.call.map != nullptr || step.opcode == Opcode::kCheckIndex) look_up(step.call);
      for (int& value : step.coordinates) value = runs[value];
      if (step.opcode == Opcode::kConst || step.opcode == Opcode::kCheckIndex) {
        step.call.run = runs[step.call.run];
        continue;
      }
      give_own(step.call.run);
      step.transfer.run = step.call.run;
      if (step.opcode == Opcode::kLoadAt && step.transfer.convert != nullptr) {
        give_own(step.raw_run);
      } else {
        step.raw_run = step.call.run;
      }
    }
    for (Transfer& load : built_.loads_) {
      // One store could overwrite what another is still to read.
      load.may_borrow = load.convert == nullptr && (last_use[load.run] != SIZE_MAX ||
                                                    built_.stores_.size() + built_.indexed_stores_.size() == 1);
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
    for (AddressStep& store : built_.indexed_stores_) {
      store.transfer.run = runs[store.transfer.run];
      for (int& value : store.coordinates) value = runs[value];
    }
  }

  void mark_exported(int value) {
    if (steps_[value] != kNoStep && !is_uniform_[value]) built_.addressing_[steps_[value]].is_exported = true;
  }

  static constexpr int kNoStep = -1;

  const Machine& machine_;
  const ExprKernels& kernels_;
  const std::vector<Instruction>& instructions_;
  std::vector<bool> finds_places_;  // of each instruction
  Interpreter& built_;
  size_t current_ = 0;       // the instruction that is being added
  std::vector<int> values_;  // of each instruction
  std::vector<bool> is_uniform_;
  std::vector<int> steps_;  // of each value, its place among the address steps
};

Interpreter::Interpreter(const Machine& machine, const backends::FusedExpr& expr, kc_element yield_as)
    : slots_(expr), add_axis_(integer_kernels(machine).add_axis) {
  const Builder builder(machine, expr, yield_as, *this);
  if (machine.compiles_exprs) compile(machine);
}

}  // namespace kernelc::cpu
