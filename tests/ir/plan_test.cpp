// What a product becomes in a plan.
#include "tests/ir/programs.hpp"

namespace kernelc::testing {
namespace {

using plan::kNoAxis;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string product(const std::string& attributes) {
  return "func.func @main(%a: !m, %b: !m, %c: !m) -> !m {\n  %r = kc.gemm %a, %b, %c {" + attributes +
         "} : (!m, !m, !m) -> !m\n  return %r : !m\n}";
}

std::vector<std::string> requirements(const plan::Plan& plan) {
  std::vector<std::string> lines;
  for (const plan::Require& step : steps_of<plan::Require>(plan.functions[0].steps)) {
    std::string line = ir::print_cost(step.left) + " = " + ir::print_cost(step.right);
    for (const auto& [role, value] : step.shown) line += fmt::format(" {}:{}", role, value);
    lines.push_back(line);
  }
  return lines;
}

TEST(Plan, NativeIsOneLaunchIntoTheResult) {
  const plan::Plan plan = compile(product("alpha = 2, beta = 0.5 : f32"));
  EXPECT_EQ(outline(plan), "result0 = gemm a b c");
  EXPECT_EQ(plan.ops.at(0).attributes, (plan::Attributes{{"alpha", 2.0}, {"beta", 0.5}}));
  const plan::Launch launch = steps_of<plan::Launch>(plan.functions[0].steps).at(0);
  EXPECT_EQ(launch.fp64, "native");
  EXPECT_EQ(launch.location, "model.ir:3:8");
  EXPECT_FALSE(launch.counters);
}

TEST(Plan, WithBetaZeroCIsCheckedButNotRead) {
  EXPECT_EQ(outline(compile(product("beta = 0"))), "result0 = gemm a b");
  EXPECT_EQ(requirements(compile(product("beta = 0"))).size(), 3);
}

TEST(Plan, ViewsPutTheSummedAxisLast) {
  const auto operand_axes = [](const std::string& attributes) {
    const auto views = steps_of<plan::View>(compile(product(attributes)).functions[0].steps);
    return std::vector{views.at(0).axes, views.at(1).axes};
  };
  EXPECT_THAT(operand_axes(""), ElementsAre(ElementsAre(kNoAxis, 0, 1), ElementsAre(kNoAxis, 1, 0)));
  EXPECT_THAT(operand_axes("trans_a, trans_b = true"),
              ElementsAre(ElementsAre(kNoAxis, 1, 0), ElementsAre(kNoAxis, 0, 1)));
}

TEST(Plan, SizesAreRequiredOnceOfTheOperandsAsGiven) {
  const plan::Plan plan = compile(product("trans_a = true"), "auto");
  EXPECT_THAT(requirements(plan), ElementsAre("dim(0, 0) = dim(1, 0) a:0 b:1", "dim(0, 1) = dim(2, 0) a:0 b:1 c:2",
                                              "dim(1, 1) = dim(2, 1) a:0 b:1 c:2"));
  EXPECT_EQ(steps_of<plan::Require>(plan.functions[0].steps).at(0).message,
            "model.ir:3:8: kc.gemm: inner sizes differ");
}

TEST(Plan, BatchesAndDeclaredSizesAreRequiredUnlessKnown) {
  const plan::Plan plan = compile(R"(!a = tensor<?x?x8xf64> !b = tensor<?x8x5xf64> !r = tensor<?x4x5xf64>
    func.func @main(%a: !a, %b: !b) -> !r { %r = kc.gemm %a, %b : (!a, !b) -> !r  return %r : !r })");
  EXPECT_THAT(requirements(plan), ElementsAre("dim(0, 0) = dim(1, 0) a:0 b:1", "dim(0, 1) = 4 a:0 b:1"));
  EXPECT_THAT(plan.functions[0].results[0].shape, ElementsAre(plan::kDynamic, 4, 5));
}

TEST(Plan, SizesThatCanNeverAgreeFailAtCompileTime) {
  EXPECT_EQ(refusal(R"(func.func @main(%a: tensor<2x3xf64>) -> !m {
    %r = kc.gemm %a, %a {trans_b} : (tensor<2x3xf64>, tensor<2x3xf64>) -> !m
    %s = kc.gemm %a, %r : (tensor<2x3xf64>, !m) -> !m
    return %s : !m })"),
            "folder/model.ir:4:10: kc.gemm: inner sizes differ: 3 and 2");
}

TEST(Plan, ResiduesAreTiledAndFreedAfterTheirLastUse) {
  EXPECT_EQ(outline(compile(product(""), "int8")),
            "tile {; +t0; t0 = residue.summarize a; +t1; t1 = residue.summarize b; "
            "+t2; +t3; +t4; t2 t3 t4 = residue.scale t0 t1; -t0; -t1; +t5; "
            "tile {; +t6; t6 = residue.split a t3 t2; +t7; t7 = residue.split b t4 t2; "
            "t5 = residue.product t6 t7 t2; -t6; -t7; }; "
            "+t8; result0 t8 = residue.reconstruct t5 t3 t4 t2 c; -t2; -t5; "
            "result0 = residue.fallback a b t3 t4 t8 c; -t3; -t4; -t8; }");
}

TEST(Plan, ABoundFactorIsSplitOnceAndItsDigitsAreKept) {
  EXPECT_EQ(outline(compile(product(""), "int8"), 1),
            "tile {; +t0; t0 = residue.summarize a; "
            "once {; +t1; t1 = residue.summarize b; +t2; +t3; +t4; t2 t3 t4 = residue.scale t1 t1; "
            "+t5; t5 = residue.split b t3 t2; }; -t2; -t3; -t4; "
            "+t6; +t7; +t8; t6 t7 t8 = residue.scale t0 t1; -t0; -t1; +t9; t9 = residue.split a t7 t6; "
            "+t10; t10 = residue.product t9 t5 t6; -t5; -t9; "
            "+t11; result0 t11 = residue.reconstruct t10 t7 t8 t6 c; -t6; -t10; "
            "result0 = residue.fallback a b t7 t8 t11 c; -t7; -t8; -t11; }");
}

TEST(Plan, TilesCutTheResultAndThenTheTerms) {
  const plan::Plan plan = compile(product("bits = 20"), "fp8");
  const plan::Select select = steps_of<plan::Select>(plan.functions[0].steps).at(0);
  const plan::Tile outer = steps_of<plan::Tile>(select.alternatives.at(0).steps).at(0);
  const plan::Tile inner = steps_of<plan::Tile>(outer.steps).at(0);
  const auto cuts = [](const plan::Tile& tile) {
    std::string text;
    for (const auto& axis : tile.axes) text += fmt::format("{}{} ", axis.granule, axis.reduction ? "+" : "");
    for (const auto& slice : tile.slices) text += fmt::format("[{}]", fmt::join(slice.axes, " "));
    return text;
  };
  EXPECT_EQ(cuts(outer), "1 128 128 [0 1 -1][0 2 -1][0 1 2][0 1 2]");
  EXPECT_EQ(cuts(inner), "256+ [-1 -1 0][-1 -1 0]");

  const auto launches = steps_of<plan::Launch>(inner.steps);
  for (const size_t i : {0, 1, 2}) {
    EXPECT_EQ(launches.at(i).parameters, std::vector{plan::origin(inner.slices[i % 2].value, 2)});
    EXPECT_EQ(launches[i].fp64, i == 2 ? "fp8" : "");
  }
  for (const plan::Launch& launch : steps_of<plan::Launch>(outer.steps)) EXPECT_EQ(launch.fp64, "");
  const plan::Attributes& split_b = plan.ops[launches[1].op].attributes;
  EXPECT_EQ(split_b.size(), 7);
  EXPECT_EQ(split_b.at("side"), plan::Attribute(int64_t{1}));
  EXPECT_EQ(split_b.at("accuracy"), plan::Attribute("bits"));
  EXPECT_EQ(split_b.at("bits"), plan::Attribute(int64_t{20}));
}

const std::string kChain = R"(func.func @main(%n: index, %a: !m, %h: f64) -> !m {
  %2 = kc.gemm %a, %a : (!m, !m) -> !m
  %3 = kc.gemm %2, %a : (!m, !m) -> !m
  %4 = kc.gemm %3, %a : (!m, !m) -> !m
  %5 = kc.gemm %4, %a, %4 {trans_b} : (!m, !m, !m) -> !m
  return %5 : !m })";

TEST(Plan, AChainKeepsOnlyWhatItStillNeeds) {
  const plan::Plan plan = compile(kChain);
  EXPECT_EQ(outline(plan),
            "+t0; t0 = gemm a a; +t1; t1 = gemm t0 a; -t0; +t2; t2 = gemm t1 a; -t1; "
            "result0 = gemm t2 a t2; -t2");
  EXPECT_EQ(plan.ops.size(), 2);
}

TEST(Plan, ScalarArgumentsAreTagged) {
  const plan::Function function = compile(kChain).functions[0];
  EXPECT_EQ(function.values[function.arguments[0].value], (plan::Type{KC_OPERAND_SCALAR, KC_ELEMENT_I64, 0}));
  EXPECT_EQ(function.values[function.arguments[2].value], (plan::Type{KC_OPERAND_SCALAR, KC_ELEMENT_F64, 0}));
}

TEST(Plan, EachSourceOpHasOneCounterSetAndCostsInItsOwnSizes) {
  const plan::Function function = compile(kChain, "auto").functions[0];
  EXPECT_EQ(function.counter_sets, 4);
  const plan::Select second = steps_of<plan::Select>(function.steps).at(1);
  // Native, then each kind of residues as it is, then each with its one argument prepared.
  ASSERT_EQ(second.alternatives.size(), 5);
  EXPECT_THAT(ir::print_cost(second.alternatives[0].seconds),
              HasSubstr("2 * dim(1, 0) * dim(1, 1) * dim(1, 1) / fp64"));
  for (const size_t emulated : {1, 2, 3, 4}) {
    const plan::Tile tile = steps_of<plan::Tile>(second.alternatives[emulated].steps).at(0);
    for (const plan::Launch& launch : steps_of<plan::Launch>(tile.steps)) EXPECT_EQ(launch.counters, 1);
  }
}

TEST(Plan, TheSourceIsKeptWithItsDefaults) {
  const plan::Function function = compile(kChain, "auto").functions[0];
  ASSERT_EQ(function.source.size(), 4);
  EXPECT_THAT(function.source[3].inputs, ElementsAre(5, 1, 5));
  EXPECT_THAT(function.source_returns, ElementsAre(6));
  const plan::Attributes expected{{"trans_a", int64_t{0}}, {"trans_b", int64_t{1}},  {"alpha", 1.0},
                                  {"beta", 1.0},           {"accuracy", "standard"}, {"bits", int64_t{0}},
                                  {"fp64", "auto"},        {"scaling", "none"}};
  EXPECT_EQ(function.source[3].attributes, expected);
}

TEST(Plan, OpsThatDifferInTheSignOfZeroAreNotShared) {
  EXPECT_EQ(compile(R"(func.func @main(%a: !m) -> (!m, !m) {
    %r = kc.gemm %a, %a {alpha = 0.0} : (!m, !m) -> !m
    %s = kc.gemm %a, %a {alpha = -0.0} : (!m, !m) -> !m
    return %r, %s : !m, !m })")
                .ops.size(),
            2);
}

}  // namespace
}  // namespace kernelc::testing
