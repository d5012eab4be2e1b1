#include "tools/kernelc/conformance/cases.hpp"

#include <cmath>
#include <iterator>
#include <random>
#include <sstream>

#include "tools/kernelc/arguments.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/input.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::conformance {
namespace {

using formats::Fault;

// `range` is "0..19".
void fill_uniformly(std::span<double> values, const std::string& range, size_t seed) {
  const size_t dots = range.find("..");
  const auto least = formats::parse_integer(range.substr(0, dots));
  const auto most = formats::parse_integer(dots == std::string::npos ? "" : range.substr(dots + 2));
  if (!least || !most || *most < *least) throw Fault("'{}' is no range such as 0..19", range);
  std::mt19937_64 engine(seed);
  const auto count = static_cast<uint64_t>(*most - *least + 1);
  for (double& value : values) value = static_cast<double>(*least + static_cast<int64_t>(engine() % count));
}

check::Input make_input(const kc_parameter& parameter, const std::string& word, size_t seed) {
  constexpr double kLeastKept = 1.8;
  const formats::Dtype dtype = cli::dtype_of(parameter);
  if (word.starts_with('=')) return {as_tensor(formats::read_input(word.substr(1), seed, {}), dtype, 0)};
  const size_t colon = word.find(':');
  formats::Input input = formats::read_input(std::string(formats::kRandom) + word.substr(0, colon), seed, {});
  if (is_complex(dtype) && parameter.kind != KC_VALUE_SPARSE) return {as_tensor(input, dtype, parameter.rank)};
  input.seed.reset();
  const std::span<double> values = std::get<formats::Dense>(input.array).elements<double>();
  const bool is_sparse = parameter.kind == KC_VALUE_SPARSE;
  for (double& value : values) {
    if (is_sparse && std::abs(value) < kLeastKept) value = 0;
    if (!is_sparse && !is_float(dtype)) value = std::floor(2 * std::abs(value));
  }
  if (colon != std::string::npos) fill_uniformly(values, word.substr(colon + 1), seed);
  if (!is_sparse) return {as_tensor(input, dtype, parameter.rank)};
  const auto [pattern, entries] = as_sparse(input, dtype, parameter.rank);
  return {entries, pattern};
}

}  // namespace

std::vector<Case> cases_of(const TestProgram& program) {
  constexpr std::string_view kMark = "// case ";
  std::vector<Case> cases;
  std::istringstream lines{std::string(program.source)};
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(':');
    if (!line.starts_with(kMark) || colon == std::string::npos) continue;
    std::istringstream words(line.substr(colon + 1));
    cases.push_back({line.substr(kMark.size(), colon - kMark.size()),
                     {std::istream_iterator<std::string>(words), std::istream_iterator<std::string>()}});
  }
  if (cases.empty()) throw Fault("the conformance program {} has no case", program.file);
  return cases;
}

std::vector<check::Input> make_inputs(const Function& function, const Case& trial) {
  if (trial.inputs.size() != function.argument_count())
    throw Fault("the case has {} inputs for {} arguments", trial.inputs.size(), function.argument_count());
  std::vector<check::Input> inputs;
  inputs.reserve(trial.inputs.size());
  for (const std::string& word : trial.inputs)
    inputs.push_back(make_input(function.argument(inputs.size()), word, inputs.size()));
  return inputs;
}

}  // namespace kernelc::conformance
