#include "backends/cuda/host/expr_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <optional>

namespace kernelc::cuda {
namespace {

using backends::ExprSlots;
using backends::FusedExpr;
using backends::Instruction;
using backends::is_float;
using backends::is_narrow;
using backends::Opcode;

std::string_view value_type(kc_element element) { return element == KC_ELEMENT_I1 ? "bool" : device_type(element); }

bool is_half_arithmetic(const Instruction& each) {
  return backends::is_16_bit(each.type) &&
         (each.opcode == Opcode::kAddf || each.opcode == Opcode::kSubf || each.opcode == Opcode::kMulf);
}

class Writer {
 public:
  explicit Writer(const FusedExpr& expr)
      : expr_(expr), slots_(expr), addressing_(expr.addressing()), has_pair_(find_pairs()) {}

  std::string write(std::string_view name) const {
    std::string members;
    std::string loads;
    std::string stores;
    for (size_t i = 0; i < slots_.tensors().size(); ++i) {
      const ExprSlots::Slot& slot = slots_.tensors()[i];
      if (slot.opcode == Opcode::kLoadAt || slot.opcode == Opcode::kStoreAt) continue;
      const std::string run = fmt::format("Run<{}, N>", device_type(slot.type));
      members += fmt::format("    {} slot{};\n", slot.opcode == Opcode::kIndex ? "IndexRun" : run, i);
      (slot.opcode == Opcode::kStore ? stores : loads) += fmt::format("    visit({0}, values.slot{0});\n", i);
    }
    for (size_t i = 0; i < expr_.instructions.size(); ++i) {
      const Instruction& each = expr_.instructions[i];
      if (each.is_indexed()) members += fmt::format("    Run<{}, N> at{};\n", device_type(each.type), i);
      if (has_pair_[i] && !is_half_arithmetic(each) && !is_tensor_load(each))
        members += fmt::format("    {} pending{};\n", before_rounding(each) ? "float" : device_type(each.type), i);
    }
    return fmt::format(
        "// {text}\nstruct {name} {{\n  using Yield = {yield};\n  static constexpr bool kStores = {has_stores};\n"
        "  template <int N>\n  struct Values {{\n{members}  }};\n"
        "  template <int N, class Visit>\n"
        "  KC_HD static void each_load(Values<N>& values, const Visit& visit) {{\n{loads}  }}\n"
        "  template <int N, class Visit>\n"
        "  KC_HD static void each_store(Values<N>& values, const Visit& visit) {{\n{stores}  }}\n"
        "  template <int N, class In>\n"
        "  KC_HD static Yield compute(const ExprArguments& arguments, Values<N>& values, int i, const In& in) "
        "{{\n{body}  }}\n{indexed}}};\n",
        fmt::arg("text", expr_.text), fmt::arg("name", name),
        fmt::arg("yield",
                 expr_.yielded == KC_ELEMENT_NONE ? "float" : device_type(backends::working_type(expr_.yielded))),
        fmt::arg("has_stores", !stores.empty()), fmt::arg("members", members), fmt::arg("loads", loads),
        fmt::arg("stores", stores), fmt::arg("body", body()), fmt::arg("indexed", indexed_members()));
  }

 private:
  std::string body() const {
    std::string lines;
    std::string yielded = "0";
    for (int i = 0; const Instruction& each : expr_.instructions) {
      if (each.opcode == Opcode::kYield) {
        yielded = wide(each, 0);
      } else if (each.opcode == Opcode::kStore) {
        const bool is_pair = has_pair_[each.operands[0]];
        lines += fmt::format("    values.slot{}.{}(i, {}{});\n", slots_.slot_of(each), is_pair ? "set_pair" : "set",
                             is_pair ? 'p' : 'v', each.operands[0]);
      } else if (each.opcode == Opcode::kStoreAt) {
        lines += fmt::format("    values.at{}.set(i, {});\n", i, operand(each, 0));
      } else {
        // What only finds places has done its work in `load_indexed`, and a pair may stand in for a value.
        lines += is_half_arithmetic(each) ? "" : "    [[maybe_unused]] " + definition(i);
        lines += has_pair_[i] ? pair_definition(i) : "";
      }
      ++i;
    }
    return lines + fmt::format("    return {};\n", yielded);
  }

  bool is_tensor_load(const Instruction& each) const {
    return each.opcode == Opcode::kLoad && !slots_.is_uniform(each);
  }

  // The values that are also computed two places at a time: see device/epilogue/pairs.cuh. Those are the results
  // and the operands of 16-bit arithmetic, and what is rounded and then stored.
  std::vector<bool> find_pairs() const {
    std::vector<bool> pairs(expr_.instructions.size());
    for (size_t i = 0; const Instruction& each : expr_.instructions) {
      if (is_half_arithmetic(each)) pairs[i] = pairs[each.operands[0]] = pairs[each.operands[1]] = true;
      if (each.opcode == Opcode::kStore && each.type != KC_ELEMENT_F8E8M0FNU &&
          before_rounding(expr_.instructions[each.operands[0]]))
        pairs[each.operands[0]] = true;
      ++i;
    }
    return pairs;
  }

  std::string pair_definition(size_t number) const {
    const Instruction& each = expr_.instructions[number];
    const std::string_view type = device_type(each.type);
    if (is_half_arithmetic(each)) {
      return fmt::format(
          "    const uint32_t p{0} = {1}_halves<{2}>(p{3}, p{4});\n"
          "    [[maybe_unused]] const {2} v{0} = half_of_pair<{2}>(i, p{0});\n",
          number, name_of(each.opcode), type, each.operands[0], each.operands[1]);
    }
    const std::optional<std::string> unrounded = before_rounding(each);
    const std::string pair =
        is_tensor_load(each) ? fmt::format("values.slot{}.pair(i)", slots_.slot_of(each))
        : unrounded          ? fmt::format("rounded_pair<{}>(i, {}, values.pending{})", type, *unrounded, number)
                             : fmt::format("joined_pair(i, v{0}, values.pending{0})", number);
    return fmt::format("    const uint32_t p{} = {};\n", number, pair);
  }

  std::string definition(size_t number) const {
    return fmt::format("const {} v{} = {};\n", value_type(expr_.instructions[number].type), number, value(number));
  }

  std::string indexed_members() const {
    std::string loads;
    std::string stores;
    for (size_t i = 0; i < expr_.instructions.size(); ++i) {
      const Instruction& each = expr_.instructions[i];
      if (each.opcode == Opcode::kCheckIndex) {
        loads += fmt::format("    check_indices<N>(arguments.uniforms[{}], count, {});\n", slots_.counter_slot(),
                             integers_at_place(each.reads()));
      } else if (each.is_indexed()) {
        const int slot = slots_.slot_of(each);
        (each.opcode == Opcode::kLoadAt ? loads : stores) +=
            fmt::format("    {}(values.at{}, arguments.tensors[{}], arguments.uniforms + {}, first, count, {});\n",
                        name_of(each.opcode), i, slot, slots_.tensors()[slot].computed_axes,
                        integers_at_place(each.coordinates));
      }
    }
    if (loads.empty() && stores.empty()) return "  static constexpr bool kIsIndexed = false;\n";
    const auto method = [](std::string_view name, const std::string& body) {
      return fmt::format(
          "  template <int N, int Rank>\n  KC_HD static void {}(const ExprArguments& arguments, Values<N>& values, "
          "const Place<Rank>& first, int count) {{\n{}  }}\n",
          name, body);
    };
    return "  static constexpr bool kIsIndexed = true;\n" + method("load_indexed", loads) +
           method("store_indexed", stores);
  }

  // A lambda that computes these instructions for place i. The compiler merges what several of them repeat.
  std::string integers_at_place(const std::vector<int>& results) const {
    const std::vector<bool> needed = expr_.needed_by(results);
    std::string lines;
    for (size_t i = 0; i < needed.size(); ++i) {
      if (needed[i]) lines += "      " + definition(i);
    }
    return fmt::format("[&](int i) {{\n{}      return Integers<{}>{{{{{}{}}}}};\n    }}", lines, results.size(),
                       results.empty() ? "" : "v", fmt::join(results, ", v"));
  }

  kc_element type_of(const Instruction& user, int i) const { return expr_.instructions[user.operands[i]].type; }
  static std::string operand(const Instruction& user, int i) { return fmt::format("v{}", user.operands[i]); }

  std::string wide(const Instruction& user, int i) const {
    const Instruction& source = expr_.instructions[user.operands[i]];
    if (!is_narrow(source.type)) return operand(user, i);
    if (source.opcode == Opcode::kCast && source.type == KC_ELEMENT_BF16 && type_of(source, 0) == KC_ELEMENT_F32)
      return fmt::format("rounded_to_bf16({})", operand(source, 0));
    return is_tensor_load(source) ? fmt::format("values.slot{}.wide(i)", slots_.slot_of(source))
                                  : fmt::format("widen({})", operand(user, i));
  }

  std::string wide_operands(const Instruction& user) const {
    std::string list = wide(user, 0);
    for (int i = 1; i < user.operand_count; ++i) list += ", " + wide(user, i);
    return list;
  }

  // The f32 from which an instruction's value is rounded, if that is how it is computed.
  std::optional<std::string> before_rounding(const Instruction& each) const {
    using enum Opcode;
    if (!is_narrow(each.type)) return std::nullopt;
    switch (each.opcode) {
      case kIn:
      case kLoad:
      case kLoadAt:
      case kConst:
      case kParameter:
      case kBitcast:
      case kSelect:
        return std::nullopt;
      case kCast:
      case kUnsignedCast:
        return type_of(each, 0) == each.type ? std::nullopt : std::optional(cast_to_f32(each));
      default:
        return float_arithmetic(each);
    }
  }

  std::string value(size_t number) const {
    const Instruction& each = expr_.instructions[number];
    const std::string_view type = device_type(each.type);
    if (slots_.is_uniform(each))
      return fmt::format("from_bits<{}>(arguments.uniforms[{}])", type, slots_.slot_of(each));
    if (each.opcode == Opcode::kRemsi && each.type == KC_ELEMENT_I64 && addressing_[number])
      return fmt::format("near_remainder({})", wide_operands(each));
    if (const auto unrounded = before_rounding(each)) return fmt::format("narrow<{}>({})", type, *unrounded);
    switch (each.opcode) {
      case Opcode::kLoadAt:
        return fmt::format("values.at{}[i]", number);
      case Opcode::kCheckIndex:
        return operand(each, 0);
      case Opcode::kIn:
        return each.integer == 0 ? "in" : "in.second";
      case Opcode::kLoad:
      case Opcode::kIndex:
        return fmt::format("values.slot{}[i]", slots_.slot_of(each));
      case Opcode::kConst:
        return fmt::format("from_bits<{}>({:#x}ULL)", type, backends::bits_of_constant(each));
      case Opcode::kCast:
      case Opcode::kUnsignedCast:
        return cast(each);
      case Opcode::kBitcast:
        return fmt::format("same_bits<{}>({})", type, operand(each, 0));
      case Opcode::kSelect:
        return fmt::format("{} ? {} : {}", operand(each, 0), operand(each, 1), operand(each, 2));
      case Opcode::kCmpf:
        return fmt::format("opcodes::compare({}, {})", wide_operands(each), each.integer);
      case Opcode::kCmpi:
        return fmt::format("opcodes::compare(opcodes::as_{0}({1}), opcodes::as_{0}({2}), {3})",
                           (each.integer & backends::kAsUnsigned) != 0 ? "unsigned" : "signed", operand(each, 0),
                           operand(each, 1), each.integer);
      default:
        return is_float(each.type) ? float_arithmetic(each)
                                   : fmt::format("opcodes::{}({})", name_of(each.opcode), wide_operands(each));
    }
  }

  std::string cast(const Instruction& each) const {
    const kc_element from = type_of(each, 0);
    const bool is_unsigned = each.opcode == Opcode::kUnsignedCast;
    const std::string_view to = value_type(each.type);
    const std::string x = wide(each, 0);
    if (from == each.type) return operand(each, 0);
    if (is_float(from)) {
      if (!is_float(each.type)) return fmt::format("opcodes::truncated<{}, {}>({})", to, is_unsigned, x);
      return fmt::format("static_cast<{}>({})", to, x);
    }
    return fmt::format("{}<{}>(opcodes::value_of<{}>({}))",
                       is_float(each.type) ? "static_cast" : "opcodes::wrapped", to, is_unsigned, x);
  }

  // On the way to a narrow float. Rounding to odd keeps the second rounding right.
  std::string cast_to_f32(const Instruction& each) const {
    const kc_element from = type_of(each, 0);
    if (from == KC_ELEMENT_F64) return fmt::format("opcodes::rounded_to_odd({})", operand(each, 0));
    if (is_float(from)) return wide(each, 0);
    return fmt::format("opcodes::integer_rounded_to_odd<{}>({})", each.opcode == Opcode::kUnsignedCast,
                       operand(each, 0));
  }

  // In f32, for a narrow type.
  std::string float_arithmetic(const Instruction& each) const {
    using enum Opcode;
    static const std::map<Opcode, char> operators{{kAddf, '+'}, {kSubf, '-'}, {kMulf, '*'}, {kDivf, '/'}};
    // The other opcodes are spelled as CUDA's overloaded functions are.
    static const std::map<Opcode, std::string_view> functions{
        {kRemf, "fmod"}, {kMaxnumf, "fmax"}, {kMinnumf, "fmin"},  {kPowf, "pow"},
        {kNegf, "-"},    {kAbsf, "fabs"},    {kRoundeven, "rint"}};
    if (each.opcode == kDivf && each.type != KC_ELEMENT_F64 && !addressing_[&each - expr_.instructions.data()])
      return fmt::format("quotient(in, {})", wide_operands(each));
    if (operators.contains(each.opcode))
      return fmt::format("{} {} {}", wide(each, 0), operators.at(each.opcode), wide(each, 1));
    const std::string_view function =
        functions.contains(each.opcode) ? functions.at(each.opcode) : name_of(each.opcode);
    return fmt::format("{}({})", function, wide_operands(each));
  }

  const FusedExpr& expr_;
  ExprSlots slots_;
  std::vector<bool> addressing_;
  std::vector<bool> has_pair_;
};

int instruction_size(const Instruction& each) {
  using enum Opcode;
  const auto is_among = [&](Opcode first, Opcode last) { return each.opcode >= first && each.opcode <= last; };
  const int width = backends::bytes_of(each.type) == 8 ? 3 : 1;
  if (each.is_indexed()) return 4 + 8 * static_cast<int>(each.coordinates.size());
  if (is_among(kSin, kTan) || is_among(kPowf, kAtan2) || each.opcode == kRemf) return 120 * width;
  if (each.opcode == kDivf || is_among(kSqrt, kErfc) || is_among(kDivsi, kCeildivui)) return 20 * width;
  return is_narrow(each.type) ? 3 : 1;
}

}  // namespace

std::string_view device_type(kc_element element) {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"void", "double", "float", "F16", "BF16", "E4M3", "E5M2", "E8M0", "int64_t",
                                       "int32_t", "uint8_t", "int8_t", "int16_t", "uint8_t", "double2", "float2"});
  static_assert(kTypes.size() == kElements.size(), "each element type needs its type on the device");
  return kTypes.at(element);
}

std::string expr_source(std::string_view name, const FusedExpr& expr) { return Writer(expr).write(name); }

int code_size(const FusedExpr& expr) {
  int size = 0;
  for (const Instruction& each : expr.instructions) size += instruction_size(each);
  return size;
}

}  // namespace kernelc::cuda
