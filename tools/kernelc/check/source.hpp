// A function as its program wrote it, and what the FP64 contracts promise of its results. An op's reference is one
// file, which registers itself here.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tools/kernelc/check/expected.hpp"
#include "tools/kernelc/check/workers.hpp"

namespace kernelc::check {

// For the ops that name none.
struct Defaults {
  std::string accuracy = "standard";
  std::string scaling = "none";
  int bits = 0;
};

// Its attributes are as the program wrote them. A reference applies the manual's defaults itself, so that a wrong
// one in the compiler shows.
struct SourceOp {
  using Numbers = std::vector<long double>;
  // A boolean is the number 0 or 1. Nested lists are flattened, words are joined by spaces, and a dense constant is
  // its bytes.
  using Attribute = std::variant<long double, std::string, Numbers>;

  std::string name;
  std::string location;
  std::map<std::string, Attribute> attributes;
  std::vector<size_t> inputs;
  std::vector<std::string> results;  // their types
  Defaults defaults;

  template <class T>
  T attribute(const std::string& key, const T& otherwise) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) return otherwise;
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<T>(std::get<long double>(found->second));
    } else {
      // An empty list doesn't say what it would hold.
      return found->second == Attribute(Numbers{}) ? T{} : std::get<T>(found->second);
    }
  }
  std::string accuracy() const { return attribute("accuracy", defaults.accuracy); }
  // For an op that has that contract. It is 0 under any other.
  int bits() const { return attribute("bits", attributes.contains("accuracy") ? 0 : defaults.bits); }
  std::string scaling() const { return attribute("scaling", defaults.scaling); }
};

// Values are numbered: the arguments first, then the results of each op.
struct SourceFunction {
  std::vector<SourceOp> ops;
  std::vector<size_t> returns;
};

// A tensor, or a sparse matrix's values and pattern.
struct Input {
  formats::Dense tensor;
  std::optional<formats::Pattern> pattern{};
};

using Reference = Expected (*)(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers);

// To initialise a constant with, in the op's own file.
bool register_reference(const std::string& op_name, Reference reference);

// The same for the reference that takes its place where an input is complex. An op that has none gets complex
// inputs as they are.
bool register_complex_reference(const std::string& op_name, Reference reference);
// What the op's real reference gives for these inputs, as if its result were one part of what it is.
Expected on_reals(SourceOp op, const std::vector<Expected>& inputs, Workers& workers);

// One function of kc_parse's JSON, with its calls inlined and without the ops whose results are unused.
SourceFunction read_source(const std::string& syntax, const std::string& entry, const Defaults& defaults);

// One for each result. That has no contract unless it comes from f64 arguments, through ops that have one.
std::vector<Expected> evaluate(const SourceFunction& function, const std::vector<Input>& arguments,
                               Workers& workers);

}  // namespace kernelc::check
