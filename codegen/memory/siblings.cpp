// A launch moves down to its next sibling, and the steps between them that depend on it move behind that:
//
//     q = product(x, wq);  r = rotate(q);  k = product(x, wk)
//
// becomes
//
//     q, k = products(x, wq, wk);  r = rotate(q)
#include "codegen/memory/siblings.hpp"

#include <algorithm>
#include <set>

#include "codegen/memory/overlap.hpp"
#include "ir/dialect/registration.hpp"
#include "ir/lowering/sibling_rule.hpp"

namespace kernelc::codegen {
namespace {

using ir::BuilderState;
using ir::SiblingRule;
using plan::ValueId;

// Siblings are seldom further apart, and the limit keeps compile time linear.
constexpr size_t kMostStepsApart = 256;

// What some steps do, with those nested in them.
struct Effects {
  void add(const plan::Step& outer) {
    walk(outer, [&](const plan::Step& step) {
      std::ranges::copy(ir::needed_by(step), std::inserter(needed, needed.end()));
      if (const std::optional<ValueId> value = ir::defined_by(step)) defined.insert(*value);
      const auto* launch = std::get_if<plan::Launch>(&step.action);
      if (launch == nullptr) return;
      read.insert(launch->inputs.begin(), launch->inputs.end());
      written.insert(launch->outputs.begin(), launch->outputs.end());
    });
  }

  std::set<ValueId> needed;
  std::set<ValueId> defined;
  std::set<ValueId> read;
  std::set<ValueId> written;
};

template <class... Kinds>
bool is_one_of(const plan::Step& step) {
  return (std::holds_alternative<Kinds>(step.action) || ...);
}

class SiblingMerger {
 public:
  SiblingMerger(BuilderState& state, const SiblingRule& rule) : state_(state), rule_(rule) {}

  void merge_in(plan::Steps& steps) {
    for (plan::Step& step : steps) {
      if (auto* loop = std::get_if<plan::Loop>(&step.action)) merge_in(loop->steps);
      if (auto* branch = std::get_if<plan::Branch>(&step.action)) {
        merge_in(branch->taken);
        merge_in(branch->otherwise);
      }
    }
    plan::Steps done;
    for (size_t next = 0; next < steps.size();) {
      const std::optional<Family> family = family_at(steps, next);
      if (family) {
        next = rearrange(steps, next, *family);
      } else {
        done.push_back(std::move(steps[next++]));
      }
    }
    steps = std::move(done);
  }

 private:
  enum class Role { kStays, kSibling, kFollows };
  // A role for each step from the first sibling to the last.
  using Family = std::vector<Role>;

  std::optional<Family> family_at(const plan::Steps& steps, size_t start) const {
    const auto* first = std::get_if<plan::Launch>(&steps[start].action);
    if (first == nullptr || rule_.shared_inputs(state_, *first).empty()) return std::nullopt;
    Family roles{Role::kSibling};
    size_t siblings = 1;
    Effects moved;
    moved.add(steps[start]);
    const size_t end = std::min(steps.size(), start + kMostStepsApart);
    for (size_t i = start + 1; i < end && siblings < rule_.most_siblings; ++i) {
      if (is_one_of<plan::Loop, plan::Branch, plan::Tile, plan::Select, plan::Assert>(steps[i])) break;
      const bool follows = must_follow(steps[i], moved);
      // A check stays ahead of the launches that it guards.
      if (follows && is_one_of<plan::Require>(steps[i])) break;
      roles.push_back(follows ? Role::kFollows : is_sibling(*first, steps[i]) ? Role::kSibling : Role::kStays);
      if (roles.back() != Role::kStays) moved.add(steps[i]);
      if (roles.back() == Role::kSibling) ++siblings;
    }
    if (siblings == 1) return std::nullopt;
    while (roles.back() != Role::kSibling) roles.pop_back();
    return roles;
  }

  // The steps then end where they did, and the place of their first is returned.
  size_t rearrange(plan::Steps& steps, size_t start, const Family& roles) {
    plan::Steps ordered;
    plan::Steps following;
    std::vector<plan::Launch> siblings;
    for (size_t i = 0; i < roles.size(); ++i) {
      plan::Step& step = steps[start + i];
      if (roles[i] == Role::kSibling) {
        siblings.push_back(std::get<plan::Launch>(std::move(step.action)));
      } else {
        (roles[i] == Role::kStays ? ordered : following).push_back(std::move(step));
      }
    }
    ordered.push_back(rule_.merge(state_, std::move(siblings)));
    std::ranges::move(following, std::back_inserter(ordered));
    const size_t first = start + roles.size() - ordered.size();
    std::ranges::move(ordered, steps.begin() + static_cast<int64_t>(first));
    return first;
  }

  bool is_sibling(const plan::Launch& first, const plan::Step& step) const {
    const auto* launch = std::get_if<plan::Launch>(&step.action);
    if (launch == nullptr) return false;
    const std::vector<size_t> shared = rule_.shared_inputs(state_, first);
    const auto is_shared = [&](size_t i) { return is_same_view(state_, first.inputs[i], launch->inputs[i]); };
    return rule_.shared_inputs(state_, *launch) == shared && std::ranges::all_of(shared, is_shared) &&
           rule_.are_alike(state_, first, *launch);
  }

  bool must_follow(const plan::Step& step, const Effects& earlier) const {
    Effects own;
    own.add(step);
    return std::ranges::any_of(own.needed, [&](ValueId value) { return earlier.defined.contains(value); }) ||
           may_overlap(own.read, earlier.written) || may_overlap(own.written, earlier.written) ||
           may_overlap(own.written, earlier.read);
  }

  bool may_overlap(const std::set<ValueId>& some, const std::set<ValueId>& others) const {
    return std::ranges::any_of(some, [&](ValueId one) {
      return std::ranges::any_of(others, [&](ValueId other) {
        return state_.owner(one) == state_.owner(other) && !are_disjoint(state_, one, other);
      });
    });
  }

  BuilderState& state_;
  const SiblingRule& rule_;
};

}  // namespace

void merge_siblings(BuilderState& state) {
  for (const SiblingRule& rule : ir::Registration<SiblingRule>::all())
    SiblingMerger(state, rule).merge_in(state.function.steps);
}

}  // namespace kernelc::codegen
