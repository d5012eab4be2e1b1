#include "tools/kernelc/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include "tools/kernelc/execution.hpp"
#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/model.hpp"

namespace kernelc::cli {
namespace {

using formats::Dense;
using formats::Dtype;

// In the 2-norm. What is not finite must be so in both, and alike.
double relative_error(std::span<const double> trial, std::span<const double> reference) {
  long double difference = 0;
  long double size = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    const long double wanted = reference[i];
    if (std::isfinite(wanted) && std::isfinite(trial[i])) {
      difference += (trial[i] - wanted) * (trial[i] - wanted);
      size += wanted * wanted;
    } else if (trial[i] != wanted && !(std::isnan(wanted) && std::isnan(trial[i]))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : static_cast<double>(std::sqrt(difference / size));
}

// The first program's results are the reference.
class Trials {
 public:
  Trials(Device cpu, std::string entry, std::vector<Argument> arguments)
      : cpu_(std::move(cpu)), entry_(std::move(entry)), arguments_(std::move(arguments)) {}

  double operator()(const Program& program) {
    Execution execution(cpu_, Function(program, cpu_, entry_), arguments_, 0);
    execution.call();
    std::vector<Dense> results;
    for (const formats::Result& result : execution.results())
      results.push_back(convert(as_parts(result.array), Dtype::kF64));
    if (reference_.empty()) reference_ = results;
    double worst = 0;
    for (size_t i = 0; i < results.size(); ++i)
      worst = std::max(worst, relative_error(results[i].elements<double>(), reference_[i].elements<double>()));
    return worst;
  }

 private:
  Device cpu_;
  std::string entry_;
  std::vector<Argument> arguments_;
  std::vector<Dense> reference_;
};

}  // namespace

Calibration calibration_of(const Context& context, const CompileOptions& options, const CompileCall& call,
                           std::FILE* out) {
  const Device cpu(context, "cpu");
  const Function function = load_for_cpu(context, cpu, options, call.samples.entry);
  RunCall samples = call.samples;
  samples.model = call.model;
  // A --calibrate with no input of its own leaves an empty word.
  std::erase(samples.inputs, "");
  std::vector<Argument> arguments = read_arguments(function, samples);

  Calibration calibration{samples.entry, samples_of(function, arguments), call.tolerance.value_or(0)};
  calibration.measure = Trials(cpu, samples.entry, std::move(arguments));
  calibration.explain = [out](std::string_view text) { fmt::print(out, "{}", text); };
  return calibration;
}

}  // namespace kernelc::cli
