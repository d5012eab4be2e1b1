// Adding times to the runtime's report, and putting it in words.
#include "tools/kernelc/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "tools/kernelc/formats/text.hpp"

namespace kernelc::cli {
namespace {

using Json = nlohmann::json;

double fallback_percent(const Json& step) { return 100 * step.value("fallback_fraction", 0.0); }

double redone_percent(const Json& step) { return 100 * step.value("redone_fraction", 0.0); }

std::string step_text(const Json& step) {
  const std::string location = step.value("location", "");
  const std::string units = step.at("fp64");
  if (units == "native") return fmt::format("{}: ran on native FP64 units\n", location);
  std::string fallen = fmt::format("{:.3g}% of the entries fell back", fallback_percent(step));
  if (redone_percent(step) > 0) fallen += fmt::format(", and {:.3g}% of the work was redone", redone_percent(step));
  if (!step.contains("products")) return fmt::format("{}: ran exactly, on integers\n", location);
  if (step.at("op") != "residue.product")
    return fmt::format("{}: ran by {}, in registers; {}\n", location,
                       units == "int64" ? "wide integers" : units + " slices", fallen);
  const double skipped = 100 * step.value("skipped_fraction", 0.0);
  if (skipped == 100)
    return fmt::format("{}: a sample showed that residues would be wasted, so the fallback did all the work\n",
                       location);
  if (skipped > 0) fallen += fmt::format("; for {:.3g}% a sample skipped the residues", skipped);
  return fmt::format("{}: ran on {} units, with {} products and {} moduli; {}\n", location, units,
                     step.at("products").dump(), step.at("moduli").dump(), fallen);
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Report::Report(const std::string& instance_report, std::vector<double> call_seconds, double prepare_seconds,
               std::optional<double> format_seconds) {
  Json report = Json::parse(instance_report);
  const double seconds = median(std::move(call_seconds));
  report["seconds"] = seconds;
  report["prepare_seconds"] = prepare_seconds;
  if (format_seconds) report["format_seconds"] = *format_seconds;
  json = report.dump(2) + '\n';

  std::vector<std::string> fallbacks;
  for (const Json& step : report.at("steps")) {
    if (step.contains("handover")) {
      const std::string line =
          fmt::format("{}: ran on the cpu plugin, as {}\n", step.value("location", ""), step.value("handover", ""));
      if (how_it_ran.find(line) == std::string::npos) how_it_ran += line;
    }
    if (step.contains("fp64")) how_it_ran += step_text(step);
    if (const std::string recipe = step.value("scaling", "none"); recipe != "none") {
      how_it_ran += fmt::format("{}: ran {}, with {} scaling\n", step.value("location", ""),
                                recipe.ends_with("fp4") ? "on FP4 weights" : "in FP8", recipe);
      // The step of merged products has the places of them all.
      const std::string places = step.value("location", "");
      for (const auto place : std::views::split(places, std::string_view(" + ")))
        fp8_recipes[std::string(place.begin(), place.end())] = recipe;
    }
    if (const uint64_t clipped = step.value("clipped", uint64_t{0}); clipped > 0) {
      clipping_notes.push_back(fmt::format("{}: delayed scaling clipped {}, as earlier calls had none so large",
                                           step.value("location", ""), formats::counted(clipped, "value")));
    }
    if (fallback_percent(step) > 0) {
      fallbacks.push_back(
          fmt::format("{:.3g}% of the entries of {}", fallback_percent(step), step.value("location", "")));
      if (redone_percent(step) > fallback_percent(step))
        fallbacks.back() += fmt::format(" ({:.3g}% of its work)", redone_percent(step));
    }
  }
  how_it_ran +=
      fmt::format("{} ({}): {:.3g} s\n", report.value("backend", ""), report.value("device", ""), seconds);
  if (!fallbacks.empty()) {
    fallback_warning = fmt::format("{} fell back from emulation to a slower path that meets the contract",
                                   fmt::join(fallbacks, " and "));
  }
}

}  // namespace kernelc::cli
