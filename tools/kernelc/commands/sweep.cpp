// kernelc bench --sweep: times a range of batch sizes, and fits t = F·b + C to them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tools/kernelc/execution.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/input.hpp"
#include "tools/kernelc/line_fit.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/outputs.hpp"
#include "tools/kernelc/plot.hpp"
#include "tools/kernelc/report.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

// The arguments of a call at any batch size.
class Batches {
 public:
  Batches(const Function& function, const RunCall& call) : function_(function) {
    arguments_ =
        read_arguments(function, call, [&](size_t index, const std::string* given) -> std::optional<Argument> {
          const std::string word = given != nullptr ? *given : word_for(function.argument(index));
          if (word.starts_with(formats::kRandom) && word.find('b') != std::string::npos) {
            batched_[index] = word;
            return Argument{};
          }
          if (given != nullptr || word.empty()) return std::nullopt;
          return read_argument(function.argument(index), word, index);
        });
    const bool first_has_rows = !arguments_.empty() && function.argument(0).kind == KC_VALUE_TENSOR &&
                                function.argument(0).rank > 0 && function.argument(0).shape[0] == -1 &&
                                arguments_[0].tensor.count() > 0;
    if (batched_.empty() && !first_has_rows)
      throw formats::WrongCall("--sweep: no input has a batch; write b for it in a shape, as in random:bx768");
  }

  std::vector<Argument> at(int64_t batch) const {
    std::vector<Argument> sized = arguments_;
    if (batched_.empty()) sized[0].tensor = with_rows(sized[0].tensor, batch);
    for (auto [index, word] : batched_) {
      for (size_t at = word.find('b'); at != std::string::npos; at = word.find('b'))
        word.replace(at, 1, std::to_string(batch));
      sized[index] = read_argument(function_.argument(index), word, index);
      sized[index].bound = arguments_[index].bound;
    }
    return sized;
  }

 private:
  // Random values serve a tensor of floats whose only `?`, if it has one, is its first axis. Else it is empty.
  static std::string word_for(const kc_parameter& parameter) {
    if (parameter.kind != KC_VALUE_TENSOR || is_integral(dtype_of(parameter))) return "";
    std::vector<std::string> sizes;
    for (const int64_t size : std::span(parameter.shape, parameter.rank)) {
      if (size == -1 && !sizes.empty()) return "";
      sizes.push_back(size == -1 ? "b" : std::to_string(size));
    }
    return sizes.empty() ? "" : fmt::format("{}{}", formats::kRandom, fmt::join(sizes, "x"));
  }

  // The first rows, repeated if they are too few.
  static formats::Dense with_rows(const formats::Dense& given, int64_t rows) {
    formats::Shape shape = given.shape;
    shape.at(0) = rows;
    formats::Dense made = formats::zeros(given.dtype, shape);
    for (size_t done = 0; done < made.bytes.size; done += given.bytes.size)
      std::memcpy(made.bytes.data.get() + done, given.bytes.data.get(),
                  std::min(given.bytes.size, made.bytes.size - done));
    return made;
  }

  const Function& function_;
  std::vector<Argument> arguments_;
  std::map<size_t, std::string> batched_;
};

// Doubling, and ending with the last.
std::vector<int64_t> sizes_of(const BenchCall& call) {
  const auto [first, last] = call.batches;
  if (first < 1 || last <= first)
    throw formats::WrongCall("--batches: {} must be at least 1, and below {}", first, last);
  std::vector<int64_t> sizes{first};
  while (sizes.back() < last) sizes.push_back(sizes.back() > last / 2 ? last : 2 * sizes.back());
  return sizes;
}

std::string fit_text(const LineFit& fit) {
  return fmt::format("t = F·b + C, with F = {} an item and C = {}", duration_text(fit.slope),
                     duration_text(fit.fixed));
}

void print_table(const std::vector<Timed>& times, const LineFit& fit) {
  constexpr double kLongestBar = 40;
  const auto [fastest, slowest] = std::ranges::minmax(times, {}, &Timed::seconds);
  fmt::print("{:>8}{:>11}{:>11}{:>11}  time, on a logarithmic scale\n", "b", "measured", "fitted", "an item");
  for (const auto& [batch, seconds] : times) {
    const double length = 1 + (kLongestBar - 1) * std::log(seconds / fastest.seconds) /
                                  std::max(std::log(slowest.seconds / fastest.seconds), 1.0);
    fmt::print("{:>8}{:>11}{:>11}{:>11}  {}\n", batch, duration_text(seconds), duration_text(fit.at(batch)),
               duration_text(seconds / batch), std::string(static_cast<size_t>(length), '#'));
  }
  fmt::print("{}. The fit is at most {:.0f}% off.\n", fit_text(fit), 100 * fit.worst_error);
}

Plot plot_of(const std::vector<Timed>& times, const LineFit& fit) {
  constexpr double kMicroseconds = 1e6;
  Plot plot{fit_text(fit), "batch size b", "µs a call", {{"fitted", true}, {"measured", false}}};
  for (const auto& [batch, seconds] : times) {
    plot.series[0].points.push_back({batch, kMicroseconds * fit.at(batch)});
    plot.series[1].points.push_back({batch, kMicroseconds * seconds});
  }
  return plot;
}

}  // namespace

void sweep_command(const Context& context, const BenchCall& call, bool as_json) {
  const RunCall& run = call.run;
  const std::vector<int64_t> sizes = sizes_of(call);
  const Model model(run.model);
  model.refuse_unused(run.flags);
  const Device device(context, run.backend, run.threads);
  std::string svg;
  formats::OutputFiles files(files_read_by(context, run));
  if (!call.plot.empty()) files.add(call.plot, [&](const formats::Sink& sink) { sink(svg); });
  const Function function = model.load_function(context, device, run);
  const Batches batches(function, run);

  std::vector<Timed> times;
  for (const int64_t batch : sizes) {
    const Progress progress(fmt::format("timing a batch of {}", batch));
    Execution execution(device, function, batches.at(batch), run.workspace);
    if (times.empty() && nlohmann::json::parse(execution.measure(1, false)).at("simulated"))
      throw formats::Fault("--sweep needs a real device: the simulator says nothing about time");
    // The second call of a shape records its graph.
    for (int warming = 0; warming < 2; ++warming) execution.call();
    std::vector<double> seconds(run.repeat);
    for (double& each : seconds) each = execution.call();
    times.push_back({static_cast<double>(batch), median(seconds)});
  }
  const LineFit fit(times);
  svg = plot_of(times, fit).svg();
  if (as_json) {
    nlohmann::json all{
        {"seconds_per_item", fit.slope}, {"fixed_seconds", fit.fixed}, {"worst_error", fit.worst_error}};
    for (const auto& [batch, seconds] : times)
      all["points"].push_back({{"batch", static_cast<int64_t>(batch)}, {"seconds", seconds}});
    fmt::print("{}\n", all.dump(2));
  } else {
    print_table(times, fit);
  }
  files.commit();
}

}  // namespace kernelc::cli
