// How results reach the caller's memory, in place or not.
#include "tests/ir/programs.hpp"

namespace kernelc::testing {
namespace {

constexpr int kApart = -1;

// A function of a, b and c with the results x and y, each written over the argument given.
plan::Plan with_results(int x, int y, const std::string& body, const std::string& fp64 = "native") {
  const auto result = [](const char* name, int alias) {
    return fmt::format("!m {{kc.name = \"{}\"{}}}", name,
                       alias == kApart ? "" : fmt::format(", kc.alias = {}", alias));
  };
  return compile(fmt::format("func.func @main(%a: !m, %b: !m, %c: !m) -> ({}, {}) {{ {} : !m, !m }}",
                             result("x", x), result("y", y), body),
                 fp64);
}

const std::string kUpdate = "%r = kc.gemm %a, %b, %c : (!m, !m, !m) -> !m\n";

TEST(Results, AnArgumentOrARepeatedValueIsCopied) {
  EXPECT_EQ(outline(with_results(kApart, kApart, "return %b, %b")), "x = copy b; y = copy b");
  EXPECT_EQ(outline(with_results(kApart, kApart, kUpdate + "return %r, %r")), "y = gemm a b c; x = copy y");
}

TEST(Results, AnUnchangedArgumentNeedsNoStep) {
  const plan::Plan plan = with_results(0, 2, "return %a, %c");
  EXPECT_EQ(outline(plan), "");
  EXPECT_EQ(plan.functions[0].results[1].alias, 2);
  EXPECT_NE(plan.functions[0].results[1].value, plan.functions[0].arguments[2].value);
}

TEST(Results, AnUpdateOfCIsInPlace) {
  EXPECT_EQ(outline(with_results(2, 0, kUpdate + "return %r, %a")), "x = gemm a b c");
  EXPECT_EQ(outline(with_results(kApart, 2, kUpdate + "return %r, %r")), "y = gemm a b c; x = copy y");
  EXPECT_THAT(outline(with_results(2, 0, kUpdate + "return %r, %a", "auto")),
              ::testing::Not(::testing::HasSubstr("copy")));
}

TEST(Results, AnArgumentThatIsNoLongerReadIsOverwrittenDirectly) {
  EXPECT_EQ(outline(with_results(0, 1, kUpdate + "%s = kc.gemm %r, %b : (!m, !m) -> !m  return %s, %b")),
            "+t0; t0 = gemm a b c; x = gemm t0 b; -t0");
}

TEST(Results, AFactorIsOverwrittenThroughATemporary) {
  EXPECT_EQ(outline(with_results(0, 1, kUpdate + "return %r, %b")), "+t0; t0 = gemm a b c; x = copy t0; -t0");
  EXPECT_THAT(outline(with_results(0, 1, kUpdate + "return %r, %b", "auto")),
              ::testing::EndsWith("}; x = copy t0; -t0"));
}

TEST(Results, AnArgumentSurvivesUntilItsLastReader) {
  EXPECT_EQ(outline(with_results(2, kApart, kUpdate + "%s = kc.gemm %c, %c : (!m, !m) -> !m  return %r, %s")),
            "+t0; t0 = gemm a b c; y = gemm c c; x = copy t0; -t0");
  EXPECT_EQ(outline(with_results(2, kApart, kUpdate + "return %r, %c")),
            "+t0; t0 = gemm a b c; y = copy c; x = copy t0; -t0");
}

TEST(Results, ArgumentsCanChangePlaces) {
  EXPECT_EQ(outline(with_results(0, 1, "return %b, %a")), "+t0; t0 = copy b; y = copy a; x = copy t0; -t0");
}

TEST(Results, InPlaceRequiresTheArgumentsShape) {
  const auto required = steps_of<plan::Require>(with_results(0, 1, "return %c, %b").functions[0].steps);
  ASSERT_EQ(required.size(), 2);
  EXPECT_EQ(required[1].left, plan::extent(2, 1));
  EXPECT_EQ(required[1].right, plan::extent(0, 1));
  EXPECT_THAT(required[1].message, ::testing::HasSubstr("x can't be written over a"));
}

}  // namespace
}  // namespace kernelc::testing
