#include "backends/common/fusion/fused_expr.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

namespace kernelc::backends {
namespace {

enum class Form {
  kSource,
  kSink,
  kIndexed,
  kConversion,
  kChoice,
  kFloatTest,
  kIntegerTest,
  kFloat1,
  kFloat2,
  kFloat3,
  kInteger1,
  kInteger2
};

struct OpcodeInfo {
  std::string_view name;
  Form form;
};

constexpr OpcodeInfo kOpcodes[] = {
#define KC_OPCODE_INFO(name, spelling, form, since) {spelling, Form::form},
    KC_OPCODES(KC_OPCODE_INFO)
#undef KC_OPCODE_INFO
};

// A predicate's index is the sum of the Outcome bits for which it is true.
constexpr std::array<std::string_view, 16> kFloatPredicates{"false", "olt", "oeq", "ole", "ogt", "one",
                                                            "oge",   "ord", "uno", "ult", "ueq", "ule",
                                                            "ugt",   "une", "uge", "true"};
constexpr std::array<std::string_view, 23> kIntegerPredicates{"?", "slt", "eq", "sle", "sgt", "ne", "sge", "?",
                                                              "?", "?",   "?",  "?",   "?",   "?",  "?",   "?",
                                                              "?", "ult", "?",  "ule", "ugt", "?",  "uge"};

std::string_view cut(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  const std::string_view first = text.substr(0, end);
  text = end == std::string_view::npos ? "" : text.substr(end + separator.size());
  return first;
}

void add_once(std::vector<int>& list, int64_t item) {
  if (std::ranges::count(list, item) == 0) list.push_back(static_cast<int>(item));
}

class Parser {
 public:
  Parser(const plugin::Op& op, const ExprContext& context, FusedExpr& expr)
      : op_(op), context_(context), expr_(expr) {}

  void parse(std::string_view line) {
    line_ = rest_ = line;
    Instruction read;
    read_opcode(read);
    read.type = element();
    read_operands(read, kOpcodes[static_cast<int>(read.opcode)].form);
    expect(rest_.empty());
    expr_.instructions.push_back(read);
  }

 private:
  void expect(bool condition) const {
    if (!condition) require(false, op_.name(), fmt::format("its formula has a bad instruction, '{}'", line_));
  }

  template <class Words>
  int64_t place_among(const Words& words, std::string_view word) const {
    const auto found = std::ranges::find(words, word);
    expect(found != words.end() && word != "?");
    return found - words.begin();
  }

  template <class Number>
  Number number(std::string_view word) const {
    Number value{};
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    expect(error == std::errc() && end == word.end());
    return value;
  }

  int64_t index(int64_t first, size_t end) {
    const auto value = number<int64_t>(cut(rest_, " "));
    expect(value >= first && static_cast<size_t>(value) < end);
    return value;
  }

  kc_element element() {
    const kc_element_info* info = element_named(cut(rest_, " "));
    expect(info != nullptr && info->element != KC_ELEMENT_NONE);
    return info->element;
  }

  void read_opcode(Instruction& read) {
    std::string_view word = cut(rest_, " ");
    const std::string_view name = word.starts_with("cmp") ? cut(word, "_") : word;
    read.opcode = static_cast<Opcode>(place_among(kOpcodes | std::views::transform(&OpcodeInfo::name), name));
    if (read.opcode == Opcode::kCmpf) read.integer = place_among(kFloatPredicates, word);
    if (read.opcode == Opcode::kCmpi) read.integer = place_among(kIntegerPredicates, word);
  }

  int earlier_value() {
    expect(rest_.starts_with('%'));
    rest_.remove_prefix(1);
    const auto value = static_cast<int>(index(0, expr_.instructions.size()));
    const Opcode source = expr_.instructions[value].opcode;
    expect(source != Opcode::kStore && source != Opcode::kStoreAt && source != Opcode::kYield);
    return value;
  }

  // Returns its type.
  kc_element operand(Instruction& read) {
    const int value = read.operands.at(read.operand_count++) = earlier_value();
    return expr_.instructions[value].type;
  }

  void read_alike(Instruction& read, int count) {
    for (int i = 0; i < count; ++i) expect(operand(read) == read.type);
  }

  void read_operands(Instruction& read, Form form) {
    if (form == Form::kSource) return read_source(read);
    if (form == Form::kSink) return read_sink(read);
    if (form == Form::kIndexed) return read_indexed(read);
    if (form == Form::kConversion) {
      const kc_element from = operand(read);
      return expect(read.opcode != Opcode::kBitcast ||
                    (bytes_of(from) == bytes_of(read.type) && from != KC_ELEMENT_I1 && read.type != KC_ELEMENT_I1));
    }
    if (form == Form::kChoice) {
      expect(operand(read) == KC_ELEMENT_I1);
      return read_alike(read, 2);
    }
    if (form == Form::kFloatTest || form == Form::kIntegerTest) {
      const kc_element left = operand(read);
      return expect(operand(read) == left && is_float(left) == (form == Form::kFloatTest) &&
                    read.type == KC_ELEMENT_I1);
    }
    const Form first = is_float(read.type) ? Form::kFloat1 : Form::kInteger1;
    expect(is_float(read.type) == (form < Form::kInteger1));
    read_alike(read, 1 + static_cast<int>(form) - static_cast<int>(first));
  }

  void read_source(Instruction& read) {
    constexpr int kMostParameters = 64;
    if (read.opcode == Opcode::kIn) {
      read.integer = index(0, context_.handed);
      return expect(read.type == context_.in);
    }
    if (read.opcode == Opcode::kLoad) return read_load(read);
    if (read.opcode == Opcode::kConst && is_float(read.type)) {
      read.real = number<double>(cut(rest_, " "));
    } else if (read.opcode == Opcode::kConst) {
      read.integer = number<int64_t>(cut(rest_, " "));
    } else {
      expect(read.type == KC_ELEMENT_I64);
      read.integer = index(0, read.opcode == Opcode::kIndex ? context_.rank : kMostParameters);
    }
    if (read.opcode == Opcode::kParameter)
      expr_.parameter_count = std::max(expr_.parameter_count, static_cast<int>(read.integer) + 1);
  }

  bool is_ranged_over(const kc_operand_type& type) const {
    return type.kind == KC_OPERAND_TENSOR && type.rank == context_.rank;
  }

  void read_load(Instruction& read) {
    read.integer = index(context_.own_inputs, op_.inputs().size());
    const kc_operand_type& type = *op_.inputs()[read.integer];
    expect(type.element == read.type && (type.kind == KC_OPERAND_SCALAR || is_ranged_over(type)));
    add_once(type.kind == KC_OPERAND_SCALAR ? expr_.scalar_inputs : expr_.tensor_inputs, read.integer);
  }

  void read_sink(Instruction& read) {
    if (read.opcode == Opcode::kYield) {
      expect(context_.yields && expr_.yielded == KC_ELEMENT_NONE);
      expr_.yielded = read.type;
    } else {
      read.integer = index(context_.own_outputs, op_.outputs().size());
      const kc_operand_type& type = *op_.outputs()[read.integer];
      expect(type.element == read.type && is_ranged_over(type) &&
             std::ranges::count(expr_.outputs, read.integer) == 0);
      expr_.outputs.push_back(static_cast<int>(read.integer));
    }
    read_alike(read, 1);
  }

  void read_indexed(Instruction& read) {
    if (read.opcode == Opcode::kCheckIndex) {
      expect(read.type == KC_ELEMENT_I64);
      return read_alike(read, 3);
    }
    const bool stores = read.opcode == Opcode::kStoreAt;
    const auto tensors = stores ? op_.outputs() : op_.inputs();
    read.integer = index(stores ? context_.own_outputs : context_.own_inputs, tensors.size());
    const kc_operand_type& type = *tensors[read.integer];
    expect(type.kind == KC_OPERAND_TENSOR && type.element == read.type && (!stores || context_.allows_store_at));
    if (stores) read_alike(read, 1);
    for (int axis = 0; axis < type.rank; ++axis) {
      const int value = earlier_value();
      const Instruction& coordinate = expr_.instructions[value];
      expect(coordinate.type == KC_ELEMENT_I64);
      const bool follows = coordinate.opcode == Opcode::kIndex;
      read.axes.push_back(follows ? static_cast<int>(coordinate.integer) : kComputedAxis);
      if (!follows) read.coordinates.push_back(value);
    }
  }

  const plugin::Op& op_;
  const ExprContext& context_;
  FusedExpr& expr_;
  std::string_view line_;
  std::string_view rest_;
};

// An `index` that only names an axis to follow needs no slot, and must not keep axes from being merged.
void drop_unread_indices(std::vector<Instruction>& instructions) {
  std::vector<bool> is_read(instructions.size());
  for (size_t i = instructions.size(); i-- > 0;) {
    if (instructions[i].opcode == Opcode::kIndex && !is_read[i]) instructions[i] = {Opcode::kConst, KC_ELEMENT_I64};
    for (const int value : instructions[i].reads()) is_read[value] = true;
  }
}

bool covers(const kc_launch& launch, const Instruction& each, Shape range) {
  if (!each.is_indexed() || std::ranges::count(range, 0) > 0) return true;
  const kc_operand& tensor = *(each.opcode == Opcode::kLoadAt ? launch.inputs : launch.outputs)[each.integer];
  for (size_t axis = 0; axis < each.axes.size(); ++axis) {
    if (each.axes[axis] != kComputedAxis && tensor.shape[axis] < range[each.axes[axis]]) return false;
  }
  return true;
}

}  // namespace

std::vector<int> Instruction::reads() const {
  std::vector<int> values(operands.begin(), operands.begin() + operand_count);
  values.insert(values.end(), coordinates.begin(), coordinates.end());
  return values;
}

std::string_view name_of(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)].name; }

FusedExpr::FusedExpr(const plugin::Op& op, std::string_view attribute, const ExprContext& context)
    : text(op.text(attribute)), rank(context.rank) {
  Parser parser(op, context, *this);
  for (std::string_view rest = text; !rest.empty();) parser.parse(cut(rest, "; "));
  const bool is_taken =
      is_float(yielded) || (context.takes_integers && (yielded == KC_ELEMENT_I64 || yielded == KC_ELEMENT_I32));
  require(context.yields ? is_taken : !outputs.empty() || has(Opcode::kStoreAt), op.name(),
          fmt::format("its {} gives no result", attribute));
  drop_unread_indices(instructions);
  const std::vector<bool> finds_places = addressing();
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (finds_places[i] && instructions[i].opcode == Opcode::kIn)
      require(false, op.name(), fmt::format("its {} computes a coordinate from `in`", attribute));
  }
}

bool FusedExpr::has(Opcode opcode) const {
  return std::ranges::count(instructions, opcode, &Instruction::opcode) > 0;
}

std::vector<bool> FusedExpr::needed_by(std::span<const int> values) const {
  std::vector<bool> needed(instructions.size());
  for (const int value : values) needed[value] = true;
  for (size_t i = instructions.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (const int value : instructions[i].reads()) needed[value] = true;
  }
  return needed;
}

std::vector<bool> FusedExpr::addressing() const {
  std::vector<int> values;
  for (const Instruction& each : instructions) {
    const std::vector<int> own = each.opcode == Opcode::kCheckIndex ? each.reads() : each.coordinates;
    values.insert(values.end(), own.begin(), own.end());
  }
  return needed_by(values);
}

std::optional<Shape> FusedExpr::range(const kc_launch& launch) const {
  if (!outputs.empty()) return shape_of(*launch.outputs[outputs.front()]);
  if (!tensor_inputs.empty()) return shape_of(*launch.inputs[tensor_inputs.front()]);
  return std::nullopt;
}

bool FusedExpr::fits(const kc_launch& launch, Shape shape) const {
  return launch.parameter_count >= static_cast<size_t>(parameter_count) &&
         std::ranges::all_of(instructions, [&](const Instruction& each) { return covers(launch, each, shape); }) &&
         std::ranges::all_of(tensor_inputs, [&](int input) { return has_shape(*launch.inputs[input], shape); }) &&
         std::ranges::all_of(outputs, [&](int output) { return has_shape(*launch.outputs[output], shape); });
}

}  // namespace kernelc::backends
