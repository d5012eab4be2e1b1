// The text form of costs.
#include "ir/interfaces/cost_text.hpp"

#include <gtest/gtest.h>

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::extent;
using plan::spec;

TEST(CostText, KeepsGroupingAndEveryBitOfAConstant) {
  const plan::Expression cost =
      spec("launch") + max(extent(0, 1) / (constant(0.1 + 0.2) * spec("fp64")),
                           (extent(1, 0) + constant(1e300)) * (spec("max") * spec("dim")));
  const std::string text = print_cost(cost);
  EXPECT_EQ(text, "launch + max(dim(0, 1) / (0.30000000000000004 * fp64), (dim(1, 0) + 1e+300) * (max * dim))");
  EXPECT_EQ(parse_cost(text), cost);
}

TEST(CostText, RefusesWhatIsNoFormula) {
  for (const char* text : {"", "1 +", "(1", "1)", "max(1)", "dim(0)", "dim(a, 1)", "1 2", "a ^ b"}) {
    EXPECT_FALSE(parse_cost(text)) << text;
  }
  EXPECT_FALSE(parse_cost(std::string(100000, '(').append("1").append(100000, ')')));
}

}  // namespace
}  // namespace kernelc::ir
