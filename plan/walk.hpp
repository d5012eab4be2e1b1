// A walk over nested steps.
#pragma once

#include "plan/plan.hpp"

namespace kernelc::plan {

// Visits the step, and then those nested in it. The step may be const.
template <class AnyStep, class Visit>
  requires std::is_same_v<std::remove_const_t<AnyStep>, Step>
void walk(AnyStep& step, const Visit& visit) {
  visit(step);
  const auto walk_all = [&](auto& steps) {
    for (auto& inner : steps) walk(inner, visit);
  };
  if (auto* reshape = std::get_if<Reshape>(&step.action)) walk_all(reshape->copy);
  if (auto* tile = std::get_if<Tile>(&step.action)) walk_all(tile->steps);
  if (auto* once = std::get_if<Once>(&step.action)) walk_all(once->steps);
  if (auto* loop = std::get_if<Loop>(&step.action)) {
    walk_all(loop->steps);
    for (auto& carried : loop->carried) walk_all(carried.settle);
  }
  if (auto* branch = std::get_if<Branch>(&step.action)) {
    walk_all(branch->taken);
    walk_all(branch->otherwise);
  }
  if (auto* select = std::get_if<Select>(&step.action)) {
    for (auto& alternative : select->alternatives) walk_all(alternative.steps);
  }
}

}  // namespace kernelc::plan
