// kernelc explain: what the cost model predicts of each op, as a table, as JSON or as a roofline.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/kernelc/arguments.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/input.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/outputs.hpp"
#include "tools/kernelc/plot.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

// The B300 projections of Matsuoka, "FP8 is All You Need" (arXiv:2606.06510), over native FP64.
struct Published {
  std::string_view op;
  std::string_view workload;
  double speedup;
};
constexpr double kPublishedAlpha = 10;
constexpr std::array<Published, 4> kPublished{{{"gemm", "a large GEMM", 380},
                                               {"thin_product", "a GEMV of 8 vectors", 24},
                                               {"stencil", "a 7-point stencil", 3.1},
                                               {"sparse.spmv", "SpMV", 1.2}}};

// ---- Sizes in place of data ----

// SHAPE, random:SHAPE, or for a sparse matrix ROWSxCOLUMNS:ENTRIES. A static shape needs no word.
std::optional<Argument> sizes_alone(const kc_parameter& parameter, const std::string* word) {
  const bool is_sparse = parameter.kind == KC_VALUE_SPARSE;
  const formats::Shape declared(parameter.shape, parameter.shape + parameter.rank);
  if (word == nullptr) {
    const bool may_steer = parameter.kind == KC_VALUE_SCALAR && is_integral(dtype_of(parameter));
    if (is_sparse || may_steer || std::ranges::count(declared, -1) > 0) return std::nullopt;
    return Argument{.tensor = {.shape = declared}};
  }
  if (parameter.rank == 0 || formats::names_a_file(*word)) return std::nullopt;
  const std::string sizes = word->substr(word->starts_with(formats::kRandom) ? formats::kRandom.size() : 0);
  const size_t colon = is_sparse ? sizes.find(':') : std::string::npos;
  const std::optional<formats::Shape> shape = formats::parse_shape(sizes.substr(0, colon));
  if (!shape) return std::nullopt;
  if (!is_sparse) return Argument{.tensor = {.shape = *shape}};
  const int64_t entries =
      colon == std::string::npos ? -1 : formats::parse_integer(sizes.substr(colon + 1)).value_or(-1);
  if (entries < 0 || shape->size() < 2)
    throw formats::WrongCall("{}: the sizes of the sparse matrix '{}' are ROWSxCOLUMNS:ENTRIES", *word,
                             parameter.name);
  formats::Shape values(shape->begin() + 1, shape->end());
  values[0] = entries;
  return Argument{.tensor = {.shape = values},
                  .pattern = formats::Pattern{(*shape)[0], (*shape)[1], {}, {.shape = {entries}}}};
}

// ---- Text ----

// JSON has null for a time that is infinite, because the device lacks the unit.
double number(const OrderedJson& object, const char* key) {
  return object.at(key).is_null() ? INFINITY : object.at(key).get<double>();
}
std::string text(const OrderedJson& object, const char* key) { return object.at(key); }

std::string figure_text(double value, std::string_view unit = "") {
  return std::isfinite(value) ? fmt::format("{:.3g}{}", value, unit) : "-";
}

void print_row(const std::array<std::string, 8>& cells, bool is_chosen = false) {
  fmt::print("  {} {:<7}{:>6}{:>7}{:>10}{:>11}  {:<13}{:>10}{:>13}\n", is_chosen ? '*' : ' ', cells[0], cells[1],
             cells[2], cells[3], cells[4], cells[5], cells[6], cells[7]);
}

void print_fallback(const OrderedJson& fallback) {
  if (!fallback.contains("skipped_fraction")) {
    fmt::print(
        "    This assumes that nothing falls back. It is predicted where both operands are read from files.\n");
  } else if (number(fallback, "skipped_fraction") > 0) {
    fmt::print("    On these inputs a sample skips the residues, and the fallback does all the work, in {}.\n",
               duration_text(number(fallback, "seconds")));
  } else {
    fmt::print("    On these inputs {:.3g}% of the entries fall back, which redoes {:.3g}% of the work, in {}.\n",
               100 * number(fallback, "fallback_fraction"), 100 * number(fallback, "redone_fraction"),
               duration_text(number(fallback, "seconds")));
  }
}

void print_methods(const OrderedJson& op) {
  print_row({"fp64", "α", "β", "γ", "splitting", "limit", "predicted", "over native"});
  for (const OrderedJson& row : op.at("methods")) {
    print_row({text(row, "method"), figure_text(number(row, "alpha")), figure_text(number(row, "beta")),
               duration_text(number(row, "gamma_seconds")), duration_text(number(row, "splitting_seconds")),
               text(row, "limit"), duration_text(number(row, "seconds")), figure_text(number(row, "speedup"), "×")},
              row.at("method") == op.at("fp64"));
  }
  const OrderedJson& ideal = op.at("ideal");
  print_row({"ideal", figure_text(number(ideal, "alpha")), "1", "0", "free", text(ideal, "limit"),
             duration_text(number(ideal, "seconds")), figure_text(number(ideal, "speedup"), "×")});
  for (const OrderedJson& row : op.at("methods")) {
    if (row.at("method") == op.at("fp64") && row.contains("fallback")) print_fallback(row.at("fallback"));
  }
  if (op.contains("published")) {
    fmt::print("    The paper projects {}× for {}.\n", number(op.at("published"), "speedup"),
               text(op.at("published"), "workload"));
  }
}

std::string device_text(const OrderedJson& all) {
  const std::string device = all.at("device");
  return fmt::format("{} ({})", device.empty() ? "a typical device" : device, text(all, "architecture"));
}

void print_explanation(const OrderedJson& all) {
  fmt::print("@{} on {}. Every time is a prediction of the cost model, not a measurement.\n", text(all, "function"),
             device_text(all));
  double total = 0;
  bool has_open_count = false;
  for (const OrderedJson& op : all.at("ops")) {
    const bool is_open = op.at("times").is_null();
    const double times = is_open ? 1 : number(op, "times");
    has_open_count = has_open_count || is_open;
    total += times * number(op, "seconds");
    const std::string shape = fmt::to_string(fmt::join(op.at("shape").get<std::vector<int64_t>>(), "x"));
    const std::string scaling = op.value("scaling", "none");
    fmt::print("\n{}: {}{}{}{}\n", text(op, "location"), text(op, "op"),
               shape.empty() ? "" : (op.contains("varies") ? " to shapes such as " : " to ") + shape,
               scaling == "none" ? "" : ", with " + scaling + " scaling",
               is_open      ? ", as often as the data asks"
               : times == 1 ? ""
                            : fmt::format(", {} times", times));
    fmt::print("    plan: {}\n", fmt::join(op.at("plan").get<std::vector<std::string>>(), ", "));
    if (op.contains("methods")) {
      print_methods(op);
    } else {
      fmt::print("    predicted {}, limited by {}\n", duration_text(number(op, "seconds")), text(op, "limit"));
    }
  }
  fmt::print("\nPredicted in all: {}{}.\n", duration_text(total),
             has_open_count ? ", counting once what the data decides" : "");
  if (all.at("takes_middle_iteration"))
    fmt::print("Where the work of a long loop depends on its index, the middle iteration stands for all.\n");
}

// ---- The roofline ----

Plot roofline(const OrderedJson& all, double alpha) {
  constexpr double kTera = 1e12;
  std::map<std::string, std::vector<Plot::Point>> by_method;
  double least = 0.1;
  double most = 1000;
  for (const OrderedJson& op : all.at("ops")) {
    if (!op.contains("methods") || number(op, "operations") == 0) continue;
    const double intensity = number(op, "operations") / number(op, "bytes");
    least = std::min(least, intensity);
    most = std::max(most, intensity);
    for (const OrderedJson& row : op.at("methods")) {
      const std::string label =
          row.at("method") == op.at("fp64") ? text(op, "op") + ", " + text(op, "location") : "";
      by_method[row.at("method")].push_back(
          {intensity, number(op, "operations") / number(row, "seconds") / kTera, label});
    }
  }
  const OrderedJson& figures = all.at("figures");
  const double bandwidth = number(figures, "bandwidth");
  const auto roof = [&](std::string name, double peak) {
    const auto at = [&](double intensity) {
      return Plot::Point{intensity, std::min(intensity * bandwidth, peak) / kTera};
    };
    return Plot::Series{
        std::move(name), true, {at(least), at(std::clamp(peak / bandwidth, least, most)), at(most)}};
  };
  Plot plot{fmt::format("@{} on {}: predicted, not measured", text(all, "function"), device_text(all)),
            "FP64 operations for each byte that native code moves",
            "FP64 TFLOP/s",
            {roof("native roof", number(figures, "fp64"))}};
  if (number(figures, "fp8") > 0)
    plot.series.push_back(roof(fmt::format("FP8 roof, at α = {}", alpha), number(figures, "fp8") / alpha));
  for (auto& [method, points] : by_method) plot.series.push_back({method, false, std::move(points)});
  return plot;
}

void add_published(OrderedJson& all, double alpha) {
  for (OrderedJson& op : all.at("ops")) {
    const auto* found = std::ranges::find(kPublished, text(op, "op"), &Published::op);
    if (found != kPublished.end() && op.contains("methods") && all.at("device") == "B300" &&
        alpha == kPublishedAlpha)
      op["published"] = {{"workload", found->workload}, {"speedup", found->speedup}};
  }
}

}  // namespace

void explain_command(const Context& context, const ExplainCall& call, bool as_json) {
  const RunCall& run = call.run;
  CompileOptions options = Model(run.model).compile_options({}, run.flags);
  if (!call.architecture.empty() || run.flags.device.empty())
    options.architectures = {call.architecture.empty() ? Device(context, "").architecture() : call.architecture};
  std::string svg;
  formats::OutputFiles files(files_read_by(context, run));
  if (!call.plot.empty()) files.add(call.plot, [&](const formats::Sink& sink) { sink(svg); });

  const Function function = load_for_cpu(context, Device(context, "cpu"), options, run.entry);
  const std::vector<Argument> arguments = read_arguments(function, run, [&](size_t index, const std::string* word) {
    return sizes_alone(function.argument(index), word);
  });
  OrderedJson all =
      OrderedJson::parse(explain(context, options, run.entry, samples_of(function, arguments), call.alpha));
  add_published(all, call.alpha);
  svg = roofline(all, call.alpha).svg();
  as_json ? fmt::print("{}\n", all.dump(2)) : print_explanation(all);
  files.commit();
}

}  // namespace kernelc::cli
