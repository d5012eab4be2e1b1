// Each type's fields are listed once, in `fields`, and that list drives both writing and reading.
#include "plan/json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include <kernelc/elements.hpp>
#include "plan/json_forms.hpp"

namespace kernelc::plan {
namespace {

constexpr auto kExpressionKinds = std::to_array<std::string_view>(
    {"constant",  "integer", "extent", "origin", "figure", "scalar", "bound",     "iteration", "+",
     "-",         "*",       "/",      "//",     "max",    "min",    "ceildivsi", "remsi",     "divui",
     "ceildivui", "remui",   "maxui",  "minui",  "andi",   "ori",    "xori",      "shli",      "shrsi",
     "shrui",     "eq",      "slt",    "ult",    "ctpop",  "extsi"});
static_assert(kExpressionKinds.size() == static_cast<size_t>(Expression::Kind::kSignExtend) + 1);
// A function lists its large expressions once under this name, and ["shared", N] stands for number N.
constexpr const char* kShared = "shared";
constexpr std::array<std::string_view, 4> kOperandKinds{"tensor", "opaque", "scalar", "sparse"};
constexpr std::array<std::string_view, 4> kRelations{"equal", "at most", "equal or one", "multiple of"};
constexpr std::array<std::string_view, 15> kStepKinds{"require", "allocate", "release", "view",   "broadcast",
                                                      "part",    "reshape",  "launch",  "select", "tile",
                                                      "once",    "loop",     "branch",  "assert", "component"};
static_assert(kStepKinds.size() == std::variant_size_v<decltype(Step::action)>);

template <size_t Count>
size_t index_in(const std::array<std::string_view, Count>& names, const Json& name) {
  const auto* found = std::ranges::find(names, name.get<std::string>());
  if (found == names.end()) throw std::runtime_error("unknown kind " + name.dump());
  return found - names.begin();
}

#define KC_FIELD(member) visit(#member, self.member);
#define KC_FIELDS(Record, ...)                                       \
  template <class Self, class Visit>                                 \
    requires std::is_same_v<std::remove_const_t<Self>, Record>       \
  void fields(Self& self, const Visit& visit) {                      \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(KC_FIELD, __VA_ARGS__)) \
  }

KC_FIELDS(Op, name, attributes, inputs, outputs, handover)
KC_FIELDS(Require::Shown, role, value)
KC_FIELDS(Require, left, right, message, shown, relation)
KC_FIELDS(Allocate, value, shape, op, output, order, row_multiple)
KC_FIELDS(Release, value)
KC_FIELDS(View, value, source, axes)
KC_FIELDS(Broadcast, value, source, shape)
KC_FIELDS(Part, value, source, offsets, sizes, steps)
KC_FIELDS(Reshape, value, source, shape, copy)
KC_FIELDS(Component, value, source, imaginary)
KC_FIELDS(Launch, op, inputs, outputs, parameters, location, counters, fp64, scaling, bad_index, bad_offset)
KC_FIELDS(Select::Alternative, label, bound, when, seconds, steps)
KC_FIELDS(Select, alternatives)
KC_FIELDS(Tile::Axis, extent, granule, reduction)
KC_FIELDS(Tile::Slice, value, source, axes)
KC_FIELDS(Tile, axes, slices, steps)
KC_FIELDS(Once, source, steps)
KC_FIELDS(Loop::Carried, current, next, settle)
KC_FIELDS(Loop, count, condition, carried, steps, location)
KC_FIELDS(Branch, test, condition, taken, otherwise, location)
KC_FIELDS(Assert, condition, message, location)
KC_FIELDS(Parameter, name, value, shape, alias, entries, pattern)
KC_FIELDS(Constant, value, shape, bits)
KC_FIELDS(State, name, value, length)
KC_FIELDS(SourceOp, name, attributes, inputs, location, results)
KC_FIELDS(Function, name, values, arguments, results, steps, counter_sets, source, source_returns, constants,
          states)
KC_FIELDS(Plan, architecture, device, ops, functions)
KC_FIELDS(Compilation, source_name, source, options, plans)
KC_FIELDS(Target::Unit, name, rate, efficiency, exact_bits)
KC_FIELDS(Target, architecture, units, device, specs, opset)

struct AnyVisitor {
  void operator()(const char*, const auto&) const {}
};

template <class T>
concept Record = requires(T& record) { fields(record, AnyVisitor{}); };

// As members of one class, the overloads can all call each other.
struct Writer {
  template <class T>
  Json write(const T& plain) {
    return plain;
  }

  Json write(double real) {
    if (std::isfinite(real)) return real;
    return {{"real", std::isnan(real) ? "nan" : real > 0 ? "inf" : "-inf"}};
  }

  template <Record T>
  Json write(const T& record) {
    return write_record(record, {});
  }

  Json write_record(const Record auto& record, std::string_view step) {
    Json json = Json::object();
    // An object that grows copies its members, with all that they hold.
    size_t count = 1;
    fields(record, [&](const char* /*name*/, const auto& /*field*/) { ++count; });
    json.get_ref<Json::object_t&>().reserve(count);
    if (!step.empty()) json["step"] = step;
    fields(record, [&](const char* name, const auto& field) { json[name] = write(field); });
    if constexpr (std::is_same_v<decltype(record), const Function&>) {
      if (!shared.empty()) json[kShared] = std::exchange(shared, {});
      references = {};
    }
    return json;
  }

  template <class T>
  Json write(const std::vector<T>& items) {
    Json json = Json::array();
    for (const T& item : items) json.push_back(write(item));
    return json;
  }

  template <class T>
  Json write(const std::map<std::string, T>& items) {
    Json json = Json::object();
    for (const auto& [name, item] : items) json[name] = write(item);
    return json;
  }

  template <class T>
  Json write(const std::optional<T>& given) {
    return given ? write(*given) : Json();
  }

  template <class... Forms>
  Json write(const std::variant<Forms...>& either) {
    return std::visit([this](const auto& held) { return this->write(held); }, either);
  }

  Json write(Require::Relation relation) { return kRelations.at(static_cast<size_t>(relation)); }

  Json write(const Type& type) {
    return Json::array({kOperandKinds.at(type.kind), element_info(type.element).name, type.rank});
  }

  Json write(const Expression& expression) {
    return references.get(expression, [this](const Expression& each) {
      if (!is_large(each)) return spell(each);
      shared.push_back(spell(each));
      return Json::array({kShared, shared.size() - 1});
    });
  }

  Json spell(const Expression& expression) {
    const std::string_view kind = kExpressionKinds.at(static_cast<size_t>(expression.kind));
    switch (expression.kind) {
      case Expression::Kind::kConstant:
        return write(expression.constant);
      case Expression::Kind::kInteger:
        return expression.integer;
      case Expression::Kind::kExtent:
      case Expression::Kind::kOrigin:
        return Json::array({kind, expression.value, expression.axis});
      case Expression::Kind::kSpec:
        return Json::array({kind, expression.name});
      case Expression::Kind::kScalar:
      case Expression::Kind::kBound:
        return Json::array({kind, expression.value});
      case Expression::Kind::kIteration:
        return Json::array({kind, expression.axis});
      default:
        return Json::array({kind, write(expression.left()), write(expression.right())});
    }
  }

  Json write(const Step& step) {
    return std::visit(
        [&](const auto& action) { return this->write_record(action, kStepKinds.at(step.action.index())); },
        step.action);
  }

  std::vector<Json> shared;
  Memo<Json> references;
};

struct Reader {
  template <class T>
  void read(const Json& json, T& plain) {
    json.get_to(plain);
    if constexpr (std::is_integral_v<T>) {
      if (json.is_number_float() || Json(plain) != json) throw std::runtime_error(json.dump() + " is out of range");
    }
  }

  void read(const Json& json, double& real) {
    real = json.is_object() ? std::stod(json.at("real").get<std::string>()) : json.get<double>();
  }

  template <Record T>
  void read(const Json& json, T& record) {
    if constexpr (std::is_same_v<T, Function>) {
      shared.clear();
      for (const Json& item : json.value(kShared, Json::array())) shared.push_back(expression_in(item));
    }
    // An optional field may be left out, so that one can be added without a new format.
    fields(record, [&](const char* name, auto& field) {
      if (json.contains(name) || !requires { field.has_value(); }) read(json.at(name), field);
    });
  }

  template <class T>
  void read(const Json& json, std::vector<T>& items) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read(item, items.emplace_back());
  }

  template <class T>
  void read(const Json& json, std::map<std::string, T>& items) {
    for (const auto& [name, item] : json.get_ref<const Json::object_t&>()) read(item, items[name]);
  }

  template <class T>
  void read(const Json& json, std::optional<T>& wanted) {
    if (!json.is_null()) read(json, wanted.emplace());
  }

  void read(const Json& json, Attribute& attribute) {
    if (json.is_number_integer()) return read(json, attribute.emplace<int64_t>());
    if (json.is_string()) return read(json, attribute.emplace<std::string>());
    if (json.is_array()) return read(json, attribute.emplace<std::vector<int64_t>>());
    read(json, attribute.emplace<double>());
  }

  void read(const Json& json, Bits& bits) {
    if (json.is_string()) return read(json, bits.emplace<std::string>());
    read(json, bits.emplace<std::vector<int64_t>>());
  }

  void read(const Json& json, Require::Relation& relation) {
    relation = static_cast<Require::Relation>(index_in(kRelations, json));
  }

  void read(const Json& json, Type& type) {
    type.kind = static_cast<kc_operand_kind>(index_in(kOperandKinds, json.at(0)));
    const kc_element_info* element = element_named(json.at(1).get<std::string>());
    if (element == nullptr) throw std::runtime_error("unknown element type " + json.at(1).dump());
    type.element = element->element;
    read(json.at(2), type.rank);
  }

  void read(const Json& json, Expression& expression) {
    if (json.is_number_integer()) {
      read(json, expression.integer);
      expression = integer(expression.integer);
      return;
    }
    if (!json.is_array()) return read(json, expression.constant);
    if (json.at(0) == kShared) {
      expression = shared.at(json.at(1).get<size_t>());
      return;
    }
    expression.kind = static_cast<Expression::Kind>(index_in(kExpressionKinds, json.at(0)));
    switch (expression.kind) {
      case Expression::Kind::kExtent:
      case Expression::Kind::kOrigin:
        read(json.at(1), expression.value);
        return read(json.at(2), expression.axis);
      case Expression::Kind::kSpec:
        return read(json.at(1), expression.name);
      case Expression::Kind::kScalar:
      case Expression::Kind::kBound:
        return read(json.at(1), expression.value);
      case Expression::Kind::kIteration:
        return read(json.at(1), expression.axis);
      case Expression::Kind::kConstant:
      case Expression::Kind::kInteger:
        throw std::runtime_error("a number is written as a list");
      default:
        expression = combine(expression.kind, expression_in(json.at(1)), expression_in(json.at(2)));
    }
  }

  Expression expression_in(const Json& json) {
    Expression expression;
    read(json, expression);
    return expression;
  }

  template <size_t Kind = 0>
  void read_action(const Json& json, size_t kind, Step& step) {
    if (kind == Kind) return read(json, step.action.emplace<Kind>());
    if constexpr (Kind + 1 < kStepKinds.size()) read_action<Kind + 1>(json, kind, step);
  }

  void read(const Json& json, Step& step) { read_action(json, index_in(kStepKinds, json.at("step")), step); }

  std::vector<Expression> shared;
};

std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// Whether it has more values than `room`. Those past that are not visited.
bool exceeds(const Json& json, size_t& room) {
  if (room == 0) return true;
  --room;
  return json.is_structured() &&
         std::any_of(json.begin(), json.end(), [&](const Json& member) { return exceeds(member, room); });
}

// Gives a container a line for each member only where one line would be too long to read.
void lay_out(const Json& json, size_t indent, std::string& text) {
  constexpr size_t kWidth = 100;
  if (size_t room = kWidth; !exceeds(json, room)) {
    const std::string flat = one_line(json);
    if (!json.is_structured() || flat.size() <= kWidth) {
      text += flat;
      return;
    }
  }
  text += json.is_object() ? '{' : '[';
  const char* separator = "\n";
  for (const auto& member : json.items()) {
    text.append(std::exchange(separator, ",\n")).append(indent + 1, ' ');
    if (json.is_object()) text += one_line(member.key()) + ": ";
    lay_out(member.value(), indent + 1, text);
  }
  text.append("\n").append(indent, ' ') += json.is_object() ? '}' : ']';
}

}  // namespace

// The parser's own callback could count the depth, but with one it takes time quadratic in an array's length.
Json parse_json(std::string_view text) {
  constexpr int kDeepest = 256;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (letter == '\\') ++at;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > kDeepest)
      throw std::runtime_error("its JSON nests more than " + std::to_string(kDeepest) + " deep");
  }
  return Json::parse(text);
}

std::string dump_json(const Json& json) {
  std::string text;
  lay_out(json, 0, text);
  return text + '\n';
}

void to_json(Json& json, const SourceOp& op) {
  json = {{"op", op.name},
          {"attributes", Writer().write(op.attributes)},
          {"inputs", op.inputs},
          {"location", op.location},
          {"results", op.results}};
}

std::string to_text(const Op& op) { return dump_json(Writer().write(op)); }
std::string to_text(const Plan& plan) { return dump_json(Writer().write(plan)); }
// No person reads this one, and laying it out would take as long as compiling.
std::string to_text(const Compilation& compilation) { return one_line(Writer().write(compilation)); }
std::string to_text(const Target& target) { return dump_json(Writer().write(target)); }

template <class T>
T from_text(std::string_view text) {
  try {
    T result;
    Reader().read(parse_json(text), result);
    return result;
  } catch (const Json::exception& problem) {
    throw std::runtime_error(problem.what());
  } catch (const std::logic_error& problem) {
    throw std::runtime_error(problem.what());
  }
}

template Op from_text(std::string_view);
template Plan from_text(std::string_view);
template Compilation from_text(std::string_view);
template Target from_text(std::string_view);

}  // namespace kernelc::plan
