// Products of a few rows that share a, such as those of q, k and v in decoding, become one `matmul_siblings`.
#include <fmt/format.h>

#include "ir/cost/amounts.hpp"
#include "ir/dialect/registration.hpp"
#include "ir/lowering/sibling_rule.hpp"
#include "ir/ops/linear/cost.hpp"

namespace kernelc::ir {
namespace {

// With more rows, a product is long beside its launch, and gains more from a choice of tiles.
constexpr int64_t kMostRows = 128;
constexpr size_t kMostSiblings = 3;

LaunchCost siblings_cost(const LaunchView& launch) {
  TermSum seconds;
  Arithmetic epilogues;
  size_t first = 0;
  for (int sibling = 0;
       const int64_t count : std::get<std::vector<int64_t>>(launch.op.attributes.at("input_counts"))) {
    Shape sizes = launch.input(first);
    sizes.push_back(launch.input(first + 1).at(1));
    seconds.add(launch.multiply_add_seconds(per_element(1, sizes)));
    epilogues.add(fp4_widening(launch), per_element(1, launch.input(first + 1)));
    epilogues.add(launch.fused("epilogue_" + std::to_string(sibling++)), per_element(1, {sizes[1], sizes[3]}));
    first += count;
  }
  return {.compute_seconds = seconds.total(), .bytes = launch.bytes(), .arithmetic = epilogues};
}

const PlanOp kMatmulSiblings("matmul_siblings", siblings_cost);

const plan::Expression& rows_of(const BuilderState& state, const plan::Launch& launch) {
  return state.values[launch.inputs[0]].shape[1];
}

std::vector<size_t> a_and_its_scales(const BuilderState& state, const plan::Launch& launch) {
  const plan::Op& op = state.ops[launch.op];
  if (op.name != kMatmul.name() || op.handover || launch.counters) return {};
  // Any further attribute is that of a scaled output, which needs tiles of its own.
  const auto has = [&](const char* name) { return op.attributes.count(name); };
  if (op.attributes.size() > 1 + has("a_block") + has("b_block") + has("tensor_scaled")) return {};
  const plan::Expression& rows = rows_of(state, launch);
  if (!is_one(state.values[launch.inputs[0]].shape[0]) || (is_constant(rows) && rows.integer > kMostRows))
    return {};
  if (op.attributes.contains("a_block")) return {0, 2};
  return {0};
}

plan::Attributes without_epilogue(const plan::Op& op) {
  plan::Attributes attributes = op.attributes;
  attributes.erase("epilogue");
  return attributes;
}

// One main loop must serve both.
bool have_one_form(const BuilderState& state, const plan::Launch& one, const plan::Launch& other) {
  const plan::Op& left = state.ops[one.op];
  const plan::Op& right = state.ops[other.op];
  const auto operands = 2 + std::ssize(without_epilogue(left));
  return one.scaling == other.scaling && without_epilogue(left) == without_epilogue(right) &&
         std::equal(left.inputs.begin(), left.inputs.begin() + operands, right.inputs.begin());
}

template <class T>
void append_counted(std::vector<T>& all, const std::vector<T>& more, plan::Attribute& counts) {
  all.insert(all.end(), more.begin(), more.end());
  std::get<std::vector<int64_t>>(counts).push_back(std::ssize(more));
}

plan::Launch one_launch_for(BuilderState& state, const std::vector<plan::Launch>& siblings) {
  plan::Op op{std::string(kMatmulSiblings.name()), without_epilogue(state.ops[siblings[0].op])};
  for (const char* name : {"input_counts", "output_counts", "parameter_counts"})
    op.attributes[name] = std::vector<int64_t>();
  plan::Launch merged{.op = static_cast<int32_t>(state.ops.size()), .scaling = siblings[0].scaling};
  for (size_t i = 0; i < siblings.size(); ++i) {
    const plan::Launch& launch = siblings[i];
    const plan::Op& own = state.ops[launch.op];
    op.attributes[fmt::format("epilogue_{}", i)] = own.attributes.at("epilogue");
    op.inputs.insert(op.inputs.end(), own.inputs.begin(), own.inputs.end());
    op.outputs.insert(op.outputs.end(), own.outputs.begin(), own.outputs.end());
    append_counted(merged.inputs, launch.inputs, op.attributes["input_counts"]);
    append_counted(merged.outputs, launch.outputs, op.attributes["output_counts"]);
    append_counted(merged.parameters, launch.parameters, op.attributes["parameter_counts"]);
    merged.location += (i == 0 ? "" : " + ") + launch.location;
  }
  state.ops.push_back(std::move(op));
  return merged;
}

plan::Step merge_products(BuilderState& state, std::vector<plan::Launch> siblings) {
  const plan::Expression rows = rows_of(state, siblings[0]);
  plan::Launch merged = one_launch_for(state, siblings);
  if (is_constant(rows)) return {std::move(merged)};
  plan::Branch by_rows{.test = max(whole(kMostRows + 1) - rows, whole(0)), .location = merged.location};
  by_rows.taken.push_back({std::move(merged)});
  for (plan::Launch& launch : siblings) by_rows.otherwise.push_back({std::move(launch)});
  return {std::move(by_rows)};
}

const Registration<SiblingRule> kProductsOfOneA({kMostSiblings, a_and_its_scales, have_one_form, merge_products});

}  // namespace
}  // namespace kernelc::ir
