#include "runtime/schedule/variants.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "plan/json.hpp"
#include "runtime/error.hpp"
#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

std::vector<Variant> list_variants(const Function& function, const ScheduledLaunch& scheduled) {
  std::vector<Variant> offered;
  std::vector<const kc_operand*> pointers;
  kc_launch launch{sizeof launch};
  describe_launch(scheduled, pointers, launch);
  const kc_variant_visitor keep = [](void* user, const kc_variant* variant) {
    static_cast<std::vector<Variant>*>(user)->push_back({variant->id, variant->name, variant->reason});
  };
  function.modules().list_variants(launch, keep, &offered);
  return offered;
}

}  // namespace

Variants::Shapes Variants::shapes_of(const ScheduledLaunch& launch) {
  Shapes shapes{launch.step->op};
  for (const Placed& placed : launch.operands)
    std::ranges::copy(shape_of(placed.operand), std::back_inserter(shapes));
  return shapes;
}

std::string Variants::cache_key(const ScheduledLaunch& launch) const {
  const Shapes shapes = shapes_of(launch);
  return fmt::format("tuned variant\n{}\n{}\n{}\n{}\n{}", kc_version(), function_.device().info().name,
                     function_.plan().architecture, plan::to_text(function_.plan().ops[launch.step->op]),
                     fmt::join(shapes.begin() + 1, shapes.end(), " "));
}

VariantChoice Variants::choose(const ScheduledLaunch& launch) const {
  VariantChoice choice{list_variants(function_, launch), 0, "heuristic"};
  if (choice.offered.empty()) return choice;
  const auto take = [&](const std::string& name, std::string_view by) {
    const auto found = std::ranges::find(choice.offered, name, &Variant::name);
    if (found == choice.offered.end()) return false;
    choice.chosen = found - choice.offered.begin();
    choice.by = by;
    return true;
  };
  const Context& context = function_.device().context();
  const std::string& forced = context.config().variant;
  const std::string& op = function_.plan().ops[launch.step->op].name;
  if (!take(forced, "configuration")) {
    if (!forced.empty()) context.log().write(KC_LOG_WARNING, fmt::format("{} has no variant {}", op, forced));
    if (const auto tuned = context.cache().get(cache_key(launch))) take(*tuned, "tuning");
  }
  const Variant& variant = choice.offered[choice.chosen];
  context.log().write(KC_LOG_DEBUG,
                      fmt::format("{} takes variant {}, by {}: {}", op, variant.name, choice.by, variant.reason));
  return choice;
}

const VariantChoice& Variants::choice_for(const ScheduledLaunch& launch) {
  Shapes shapes = shapes_of(launch);
  const auto known = choices_.find(shapes);
  return (known != choices_.end() ? known : choices_.emplace(std::move(shapes), choose(launch)).first)->second;
}

void Variants::apply(std::vector<ScheduledLaunch>& launches) {
  // Bounds the table of choices, for hosts whose shapes never repeat.
  choices_.clear();
  extend(launches);
}

void Variants::extend(std::span<ScheduledLaunch> launches) {
  // A loop may have other shapes in each iteration.
  constexpr size_t kMostChoices = 8192;
  if (choices_.size() > kMostChoices) choices_.clear();
  for (ScheduledLaunch& launch : launches) launch.variant = choice_for(launch).id();
}

void Variants::store_winner(const ScheduledLaunch& launch, const Variant& winner) {
  const Cache& cache = function_.device().context().cache();
  if (cache.folder().empty()) fail(KC_ERROR_FAILED, "tuning needs a cache: set KERNELC_CACHE_DIR");
  in_context("the tuned choice can't be stored", KC_ERROR_FAILED,
             [&] { cache.put(cache_key(launch), winner.name); });
  choices_.at(shapes_of(launch)) = choose(launch);
}

}  // namespace kernelc::runtime
