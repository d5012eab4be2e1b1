// kernelc bench: the time of each step, with the variant that it takes and why.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/execution.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

using Json = nlohmann::json;

std::string text_of(const Json& object, const char* key) { return object.at(key); }

// What the simulator takes says nothing about a GPU, so it is not shown.
std::string time_text(const Json& seconds, bool simulated) {
  return seconds.is_null() || simulated ? "-" : fmt::format("{:.3f} ms", 1e3 * seconds.get<double>());
}

void print_step(const Json& step, bool simulated) {
  const int64_t count = step.at("count");
  fmt::print("{:>12}  {:<20} {}{}  ({})\n", time_text(step.at("seconds"), simulated), text_of(step, "op"),
             text_of(step, "shape"), count == 1 ? "" : fmt::format(", {} times", count), text_of(step, "location"));
  for (const Json& variant : step.value("variants", Json::array())) {
    const bool chosen = variant.at("name") == step.at("variant");
    fmt::print("{:>12}    {} {}{}: {}\n", time_text(variant.at("seconds"), simulated), chosen ? '*' : ' ',
               text_of(variant, "name"), chosen ? ", by " + text_of(step, "chosen_by") : "",
               text_of(variant, "reason"));
  }
}

void print_table(const Json& measured) {
  const bool simulated = measured.at("simulated");
  double total = 0;
  for (const Json& step : measured.at("steps")) {
    print_step(step, simulated);
    total += step.at("seconds").get<double>();
  }
  fmt::print("{:>12}  in all, on {}{}\n", time_text(total, simulated), text_of(measured, "device"),
             simulated ? ", which can't tell time" : "");
  if (!simulated)
    fmt::print("{:>12}  for a whole call, with no wait between its steps\n",
               time_text(measured.at("seconds"), false));
}

}  // namespace

void bench_command(const Context& context, const BenchCall& call, bool as_json) {
  const RunCall& run = call.run;
  const Model model(run.model);
  model.refuse_unused(run.flags);
  const Device device(context, run.backend, run.threads);
  const Function function = model.load_function(context, device, run);
  Execution execution(device, function, read_arguments(function, run), run.workspace);
  const std::string measured = [&] {
    const Progress progress(call.tune ? "tuning" : "timing");
    return execution.measure(run.repeat, call.tune);
  }();
  if (as_json) {
    fmt::print("{}", measured);
  } else {
    print_table(Json::parse(measured));
  }
}

}  // namespace kernelc::cli
