// Compiles small programs for a made-up target, and spells plans in a form that a test can state whole.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "codegen/pipeline.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "plan/validate.hpp"

namespace kernelc::testing {

inline const plan::Target kTarget{"test", {{"fp64", "fp64"}, {"int8", "int8", 1, 30}, {"fp8", "fp8", 1, 24}}};

inline const codegen::Support kTakesAll{[](const plan::Op&, int) { return std::optional<std::string>(); }};

// The text may use !m, a matrix of f64 of any size. That alias takes the first line.
inline plan::Plan compile(const std::string& text, const std::string& fp64 = "native") {
  codegen::Source source("!m = tensor<?x?xf64>\n" + text, "folder/model.ir", {fp64});
  plan::Plan plan = source.plan(kTarget, kTakesAll);
  plan::validate(plan);
  return plan;
}

template <class Run>
std::string refusal_of(const Run& run) {
  try {
    run();
  } catch (const Error& error) {
    return error.what();
  }
  return "(it compiled)";
}

inline std::string refusal(const std::string& text) {
  return refusal_of([&] { compile(text); });
}

template <class Action>
std::vector<Action> steps_of(const plan::Steps& steps) {
  std::vector<Action> found;
  for (const plan::Step& step : steps) {
    if (const auto* action = std::get_if<Action>(&step.action)) found.push_back(*action);
  }
  return found;
}

// A line for each step that takes, touches or frees memory. A view or a tile has the name of what it shows.
// Intermediates are t0, t1, ...; "+t0" allocates one, and "-t0" releases it. Only the alternatives that need
// just the `bound` argument are shown, and a choice of one is no choice.
class Outline {
 public:
  explicit Outline(const plan::Plan& plan, std::optional<plan::ValueId> bound = {}) : plan_(plan), bound_(bound) {
    const plan::Function& function = plan.functions.at(0);
    for (const plan::Parameter& argument : function.arguments) names_[argument.value] = argument.name;
    for (const plan::Parameter& result : function.results) names_[result.value] = result.name;
    add(function.steps);
  }

  std::vector<std::string> lines;

 private:
  void add(const plan::Steps& steps) {
    for (const plan::Step& step : steps) std::visit([this](const auto& action) { add(action); }, step.action);
  }
  void add(const plan::Require& /*step*/) {}
  void add(const plan::Allocate& step) {
    if (names_.contains(step.value)) return;
    lines.push_back("+" + (names_[step.value] = fmt::format("t{}", intermediates_++)));
  }
  void add(const plan::Release& step) { lines.push_back("-" + names_.at(step.value)); }
  void add(const plan::Loop& /*step*/) { lines.emplace_back("loop"); }
  void add(const plan::Branch& /*step*/) { lines.emplace_back("branch"); }
  void add(const plan::Assert& /*step*/) { lines.emplace_back("assert"); }
  template <class View>
  void add(const View& step) {
    names_[step.value] = names_.at(step.source);
  }
  void add(const plan::Launch& step) {
    lines.push_back(fmt::format("{} = {} {}", list(step.outputs), plan_.ops.at(step.op).name, list(step.inputs)));
  }
  void add(const plan::Select& step) {
    std::vector<plan::Select::Alternative> shown = step.alternatives;
    std::erase_if(shown, [&](const plan::Select::Alternative& alternative) { return alternative.bound != bound_; });
    if (shown.size() == 1) return add(shown[0].steps);
    for (const plan::Select::Alternative& alternative : shown) add_nested(alternative.label, alternative.steps);
  }
  void add(const plan::Once& step) { add_nested("once", step.steps); }
  void add(const plan::Tile& step) {
    for (const plan::Tile::Slice& slice : step.slices) names_[slice.value] = names_.at(slice.source);
    add_nested("tile", step.steps);
  }
  void add_nested(const std::string& label, const plan::Steps& steps) {
    lines.push_back(label + " {");
    add(steps);
    lines.emplace_back("}");
  }
  std::string list(const std::vector<plan::ValueId>& values) const {
    std::string text;
    for (const plan::ValueId value : values) text += (text.empty() ? "" : " ") + names_.at(value);
    return text;
  }

  const plan::Plan& plan_;
  std::optional<plan::ValueId> bound_;
  std::map<plan::ValueId, std::string> names_;
  int intermediates_ = 0;
};

inline std::string outline(const plan::Plan& plan, std::optional<plan::ValueId> bound = {}) {
  return fmt::format("{}", fmt::join(Outline(plan, bound).lines, "; "));
}

}  // namespace kernelc::testing
