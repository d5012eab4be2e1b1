#include "backends/cuda/host/expr_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace kernelc::cuda {
namespace {

using backends::ExprSlots;
using backends::FusedExpr;
using backends::Instruction;
using backends::is_float;
using backends::is_narrow;
using backends::Opcode;

std::string_view value_type(kc_element element) { return element == KC_ELEMENT_I1 ? "bool" : device_type(element); }

class Writer {
 public:
  explicit Writer(const FusedExpr& expr) : expr_(expr), slots_(expr), addressing_(expr.addressing()) {}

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
    // What only finds places has done its work in `load_indexed`.
    const bool is_indexed =
        expr_.has(Opcode::kLoadAt) || expr_.has(Opcode::kStoreAt) || expr_.has(Opcode::kCheckIndex);
    std::string lines;
    std::string yielded = "0";
    for (int i = 0; const Instruction& each : expr_.instructions) {
      if (each.opcode == Opcode::kYield) {
        yielded = wide(each, 0);
      } else if (each.opcode == Opcode::kStore) {
        lines += fmt::format("    values.slot{}.set(i, {});\n", slots_.slot_of(each), operand(each, 0));
      } else if (each.opcode == Opcode::kStoreAt) {
        lines += fmt::format("    values.at{}.set(i, {});\n", i, operand(each, 0));
      } else {
        lines += (is_indexed ? "    [[maybe_unused]] " : "    ") + definition(i);
      }
      ++i;
    }
    return lines + fmt::format("    return {};\n", yielded);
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
    return is_narrow(type_of(user, i)) ? fmt::format("widen({})", operand(user, i)) : operand(user, i);
  }

  std::string wide_operands(const Instruction& user) const {
    std::string list = wide(user, 0);
    for (int i = 1; i < user.operand_count; ++i) list += ", " + wide(user, i);
    return list;
  }

  static std::string rounded(kc_element type, const std::string& wide) {
    return is_narrow(type) ? fmt::format("narrow<{}>({})", device_type(type), wide) : wide;
  }

  std::string value(size_t number) const {
    const Instruction& each = expr_.instructions[number];
    const std::string_view type = device_type(each.type);
    if (slots_.is_uniform(each))
      return fmt::format("from_bits<{}>(arguments.uniforms[{}])", type, slots_.slot_of(each));
    if (each.opcode == Opcode::kRemsi && each.type == KC_ELEMENT_I64 && addressing_[number])
      return fmt::format("near_remainder({})", wide_operands(each));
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
      if (!is_narrow(each.type)) return fmt::format("static_cast<{}>({})", to, x);
      return rounded(each.type, from == KC_ELEMENT_F64 ? fmt::format("opcodes::rounded_to_odd({})", x) : x);
    }
    if (is_narrow(each.type))
      return rounded(each.type, fmt::format("opcodes::integer_rounded_to_odd<{}>({})", is_unsigned, x));
    return fmt::format("{}<{}>(opcodes::value_of<{}>({}))",
                       is_float(each.type) ? "static_cast" : "opcodes::wrapped", to, is_unsigned, x);
  }

  std::string float_arithmetic(const Instruction& each) const {
    using enum Opcode;
    static const std::map<Opcode, char> operators{{kAddf, '+'}, {kSubf, '-'}, {kMulf, '*'}, {kDivf, '/'}};
    // The other opcodes are spelled as CUDA's overloaded functions are.
    static const std::map<Opcode, std::string_view> functions{
        {kRemf, "fmod"}, {kMaxnumf, "fmax"}, {kMinnumf, "fmin"},  {kPowf, "pow"},
        {kNegf, "-"},    {kAbsf, "fabs"},    {kRoundeven, "rint"}};
    if (operators.contains(each.opcode))
      return rounded(each.type, fmt::format("{} {} {}", wide(each, 0), operators.at(each.opcode), wide(each, 1)));
    const std::string_view function =
        functions.contains(each.opcode) ? functions.at(each.opcode) : name_of(each.opcode);
    return rounded(each.type, fmt::format("{}({})", function, wide_operands(each)));
  }

  const FusedExpr& expr_;
  ExprSlots slots_;
  std::vector<bool> addressing_;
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
                                       "int32_t", "uint8_t", "int8_t", "int16_t", "uint8_t"});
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
