#include "backends/common/ops/experts/dispatch.hpp"

#include <fmt/format.h>
#include <cmath>

namespace kernelc::backends {
namespace {

int at_most(std::string_view op, std::string_view attribute, int64_t count, int most) {
  require(count <= most, op, fmt::format("attribute '{}' holds {}, and the most is {}", attribute, count, most));
  return static_cast<int>(count);
}

}  // namespace

RouteOp::RouteOp(const plugin::Op& op) : Route(op) {
  if (experts != 0) most_experts = at_most(kName, "experts", experts, numerics::kMostExperts);
  router.is_sigmoid = score == ops::Score::kSigmoid;
  router.has_bias = has_bias;
  router.top_k = at_most(kName, "top_k", top_k, numerics::kMostPicks);
  router.groups = at_most(kName, "groups", groups, numerics::kMostRouterGroups);
  router.top_groups = at_most(kName, "top_groups", top_groups, router.groups);
  router.scale = static_cast<float>(scale);
  require(std::isfinite(router.scale), kName, "its scale is too large for f32");
  router.normalizes = normalize;
  router.eps = static_cast<float>(eps);
  require(eps >= 0 && std::isfinite(router.eps), kName, "its eps is negative, or too large for f32");
}

void RouteOp::check_shapes(const Launch& launch) const {
  const int64_t count = launch.sizes.experts;
  require_shapes(count <= most_experts && count % groups == 0 && top_k <= count / groups * top_groups &&
                     launch.sizes.top_k == top_k,
                 kName);
}

SortPicksOp::SortPicksOp(const plugin::Op& op)
    : SortPicks(op), experts(at_most(kName, "num_experts", num_experts, numerics::kMostExperts)) {}

void SortPicksOp::check_shapes(const Launch& launch) const {
  require_shapes(launch.sizes.tokens * launch.sizes.top_k <= INT32_MAX && has_shape(launch.offsets, {experts + 1}),
                 kName);
}

ScatterTokensOp::ScatterTokensOp(const plugin::Op& op) : ScatterTokens(op) {
  require_types(
      has_data ? is_f32_or_16_bit(types.x.element) && types.data.rank == 2 : types.rows.element == types.x.element,
      kName);
}

void ScatterTokensOp::check_shapes(const Launch& launch) const {
  const int64_t shape[] = {launch.sizes.tokens * launch.sizes.top_k, launch.sizes.features};
  require_shapes(has_rows ? has_shape(*launch.rows, shape) : scaled_output.fits(launch.data, launch.scales, shape),
                 kName);
}

CombineOp::CombineOp(const plugin::Op& op)
    : Combine(op), epilogue(op, "epilogue", {2, own_inputs, 0, KC_ELEMENT_F32}) {}

void CombineOp::check_shapes(const Launch& launch) const {
  const int64_t shape[] = {launch.sizes.tokens, launch.sizes.features};
  require_shapes(epilogue.fits(launch, shape), kName);
}

}  // namespace kernelc::backends
