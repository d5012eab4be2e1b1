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

struct SourceOp {
  using Numbers = std::vector<long double>;
  // A boolean is the number 0 or 1.
  using Attribute = std::variant<double, std::string, Numbers>;

  std::string name;
  std::string location;
  std::map<std::string, Attribute> attributes;
  std::vector<size_t> inputs;
  std::vector<std::string> results;  // their types

  template <class T>
  T attribute(const std::string& key, const T& otherwise) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? otherwise : std::get<T>(found->second);
  }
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

// Takes the JSON of kc_function_describe.
SourceFunction parse_source(const std::string& description);

// One for each result. That has no contract unless it comes from f64 arguments, through ops that have one.
std::vector<Expected> evaluate(const SourceFunction& function, const std::vector<Input>& arguments,
                               Workers& workers);

}  // namespace kernelc::check
