#include "tools/kernelc/check/findings.hpp"

#include "tools/kernelc/check/plain/comparison.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/residual.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check {
namespace {

// One trial nearly always explains a right result. But a small result can be lucky in a few.
constexpr int kMostTrials = 8;

plain::Value plain_value(const Input& input) {
  const bool is_bare_pattern = input.pattern && input.tensor.shape.empty();
  plain::Value value = is_bare_pattern ? plain::Value(formats::Dtype::kBool, {0}) : plain::Value(input.tensor);
  value.pattern = input.pattern;
  return value;
}

void compare_plainly(const SourceFunction& function, const std::vector<Input>& arguments,
                     const std::vector<formats::Dense>& results, Workers& workers, std::vector<Finding>& findings) {
  plain::Values given;
  std::ranges::transform(arguments, std::back_inserter(given), plain_value);
  const plain::Values references = plain::evaluate(function, given, 0, workers);
  std::map<size_t, plain::Comparison> comparisons;
  for (size_t index = 0; index < results.size(); ++index) {
    if (findings[index].text.empty()) comparisons.try_emplace(index, references[index], results[index]);
  }
  for (int trial = 1; trial <= kMostTrials; ++trial) {
    const plain::Values values = plain::evaluate(function, given, trial, workers);
    for (auto& [index, comparison] : comparisons) comparison.add_trial(values[index]);
    if (std::ranges::all_of(comparisons, [](const auto& each) { return each.second.holds(); })) break;
  }
  for (const auto& [index, comparison] : comparisons) findings[index] = {comparison.holds(), comparison.text()};
}

}  // namespace

void require_references(const SourceFunction& function) {
  for (const SourceOp& op : function.ops) {
    if (!plain::has_rule(op.name))
      throw formats::Fault("{}: --check has no reference for {}", op.location, op.name);
  }
}

std::vector<Finding> examine(const SourceFunction& function, const std::vector<Input>& arguments,
                             const std::vector<formats::Dense>& results, Workers& workers) {
  const std::vector<Expected> expected = evaluate(function, arguments, workers);
  std::vector<Finding> findings(results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    if (!expected[index].has_contract()) continue;
    const Verdict verdict = judge(expected[index], results[index]);
    findings[index] = {verdict.broken == 0, verdict_text(expected[index], results[index], verdict)};
  }
  check_residuals(function, arguments, results, workers, findings);
  if (std::ranges::any_of(findings, [](const Finding& finding) { return finding.text.empty(); })) {
    compare_plainly(function, arguments, results, workers, findings);
  }
  return findings;
}

}  // namespace kernelc::check
