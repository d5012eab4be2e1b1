#include "plan/opset.hpp"

#include <gmock/gmock.h>

namespace kernelc::plan {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr Type kVector{KC_OPERAND_TENSOR, KC_ELEMENT_F32, 1};

Op elementwise(const std::string& formula) { return {"elementwise", {{"formula", formula}}, {kVector}, {kVector}}; }

TEST(Opset, AnOpOfTheFirstReleaseGoesToEveryPlugin) {
  EXPECT_EQ(why_op_is_newer(elementwise("load f32 0; cmpf_olt i1 %0 %0; unsigned_cast f32 %1; store f32 0 %2"), 0),
            std::nullopt);
  EXPECT_EQ(why_op_is_newer({"attention", {{"lengths", int64_t{0}}, {"scaling", "block"}}}, 0), std::nullopt);
}

TEST(Opset, ATypeWithinAnExpressionCounts) {
  const Op op = elementwise("load f32 0; cast i8 %0; cast f32 %1; store f32 0 %2");
  EXPECT_EQ(why_op_is_newer(op, 0), "element type i8 needs opset 1, and the plugin declares 0");
  EXPECT_EQ(why_op_is_newer(op, 1), std::nullopt);
}

TEST(Opset, AnOpcodeCounts) {
  const Op op = elementwise("const i64 0; load_at f32 0 %0; store f32 0 %1");
  EXPECT_EQ(why_op_is_newer(op, 0), "opcode 'load_at' needs opset 1, and the plugin declares 0");
  EXPECT_EQ(why_op_is_newer(op, 1), std::nullopt);
}

TEST(Opset, WhatALaterReleaseWroteGoesOnlyToALaterPlugin) {
  for (const Op& op : {Op{"later"}, Op{"copy", {{"later", int64_t{1}}}}, Op{"reduce", {{"kind", "later"}}},
                       elementwise("load f32 0; later f32 %0"), elementwise("const later 0")}) {
    EXPECT_THAT(why_op_is_newer(op, KC_PLUGIN_ABI_MINOR), Optional(HasSubstr("is unknown to this release")));
    EXPECT_EQ(why_op_is_newer(op, KC_PLUGIN_ABI_MINOR + 1), std::nullopt);
  }
}

TEST(Opset, OpsThatShareAnOpaqueValueFallBackTogether) {
  constexpr Type kOpaque{KC_OPERAND_OPAQUE};
  Plan plan{.architecture = "old",
            .ops = {{"sparse.format"}, {"sparse.spmm"}, {"sparse.spmv", {{"epilogue", "const i8 0"}}}, {"copy"}}};
  plan.functions.push_back(
      {.values = {kOpaque, kVector},
       .steps = {{Launch{0, {}, {0}}}, {Launch{1, {0}, {1}}}, {Launch{2, {0}, {1}}}, {Launch{3, {1}, {1}}}}});
  fit_to_opset(plan, 0);
  for (const int index : {0, 1, 2})
    EXPECT_THAT(plan.ops[index].handover, Optional(HasSubstr("old doesn't take sparse.spmv: element type i8")));
  EXPECT_EQ(plan.ops[3].handover, std::nullopt);
}

}  // namespace
}  // namespace kernelc::plan
