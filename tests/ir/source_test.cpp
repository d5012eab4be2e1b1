// Source files as users save them, and text that must be refused without a crash.
#include "plan/json.hpp"
#include "tests/ir/programs.hpp"

namespace kernelc::testing {
namespace {

using ::testing::HasSubstr;

const std::string kSquare = R"(func.func @main(%a: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %r = kc.gemm %a, %a : (tensor<?x?xf64>, tensor<?x?xf64>) -> tensor<?x?xf64>
  return %r : tensor<?x?xf64>
}
)";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string plan_of(const std::string& text, const std::string& name = "model.ir") {
  codegen::Source source(text, name, {});
  return plan::to_text(source.plan(kTarget, kTakesAll));
}

// Pieces 1 to `count`. In the pattern, {0} is the piece's number and {1} that of the one before.
std::string repeated(const std::string& pattern, int count) {
  std::string text;
  for (int i = 1; i <= count; ++i) text += fmt::format(fmt::runtime(pattern), i, i - 1);
  return text;
}

TEST(Source, HowAndWhereItWasSavedMakesNoDifference) {
  const std::string clean = plan_of(kSquare);
  EXPECT_EQ(plan_of(replaced(kSquare, "\n", "\r\n")), clean);
  EXPECT_EQ(plan_of("\xEF\xBB\xBF" + kSquare), clean);
  EXPECT_EQ(plan_of("module { " + kSquare + "}"), clean);
  EXPECT_EQ(plan_of(kSquare + "// caf\xE9 (((, 1e-3, with no line end"), clean);
  EXPECT_EQ(plan_of(replaced(kSquare, "xf64>\n  return", "xf64> loc(unknown)\n  return")), clean);
  EXPECT_EQ(plan_of(replaced(kSquare, "xf64>\n  return", "xf64> loc(\"/a/export.py\":7:1)\n  return")),
            plan_of(replaced(kSquare, "xf64>\n  return", "xf64> loc(\"/b/export.py\":7:1)\n  return")));
  EXPECT_EQ(plan_of(kSquare, "/somewhere/else/model.ir"), clean);
}

TEST(Source, ABundleGetsValidUtf8) {
  const codegen::Source source(kSquare + "// caf\xE9", "folder/model.ir", {});
  EXPECT_EQ(source.text(), kSquare + "// caf\uFFFD");
  EXPECT_EQ(source.file_name(), "model.ir");
}

TEST(Source, MessagesNameTheFileAsGiven) {
  EXPECT_THAT(refusal(replaced(kSquare, "kc.gemm", "kc.gem")),
              ::testing::StartsWith("folder/model.ir:3:8: custom op 'kc.gem' is unknown"));
  EXPECT_EQ(refusal(""), "folder/model.ir:1:1: the program has no public function");
  EXPECT_THAT(refusal(std::string("\xFF\xFE"
                                  "f\0u\0",
                                  6)),
              HasSubstr("UTF-16"));
}

TEST(Source, EveryCutOfAProgramIsRefusedWithAPlace) {
  for (size_t length = 0; length + 2 < kSquare.size(); ++length) {
    EXPECT_THAT(refusal(kSquare.substr(0, length)), ::testing::ContainsRegex("^folder/model.ir:[0-9]+:[0-9]+: ."));
  }
}

TEST(Source, OpsWithNoLoweringAreNamed) {
  EXPECT_EQ(
      refusal("func.func @f(%a: !m) -> !m { %r = scf.execute_region -> !m { scf.yield %a : !m }  return %r : !m }"),
      "folder/model.ir:2:35: scf.execute_region: this op is not supported");
}

TEST(Source, LoweredIrIsNotAProgram) {
  const std::string lowered = codegen::Source(kSquare, "model.ir", {}).lowered_ir(kTarget, kTakesAll);
  EXPECT_THAT(refusal(lowered), HasSubstr("kcl.select: only the compiler writes this op"));
}

TEST(Source, APluginsRefusalGetsTheOpsPlace) {
  codegen::Source source(replaced(kSquare, "f64", "bf16"), "model.ir", {});
  const auto refuse = [](const plan::Op& op, int /*since*/) -> std::optional<std::string> {
    EXPECT_EQ(op.name, "kc.gemm");
    EXPECT_EQ(op.inputs, std::vector(2, plan::Type{KC_OPERAND_TENSOR, KC_ELEMENT_BF16, 2}));
    throw Error(KC_ERROR_UNSUPPORTED, "it takes only f64");
  };
  EXPECT_EQ(refusal_of([&] { source.plan(kTarget, {refuse}); }), "model.ir:2:8: kc.gemm: it takes only f64");
}

TEST(Source, DeepNestingIsRefused) {
  constexpr int kDeep = 50000;
  EXPECT_THAT(refusal("#a = " + repeated("[", kDeep)), HasSubstr("brackets nest more than 64 deep"));
  EXPECT_THAT(refusal("!a = " + repeated("tuple<() -> ", kDeep)), HasSubstr("brackets nest"));
  EXPECT_THAT(refusal(repeated("module {{ // }}\n", kDeep)), HasSubstr("model.ir:66:8: brackets nest"));
  EXPECT_THAT(refusal("#a = affine_map<(i) -> (" + repeated("-", kDeep)), HasSubstr("takes an affine_map"));
  EXPECT_THAT(refusal("!t0 = f64\n" + repeated("!t{0} = tuple<!t{1}>\n", kDeep)), HasSubstr("an alias expands"));
  EXPECT_THAT(refusal("#a0 = 1\n" + repeated("#a{0} = [#a{1}, #a{1}]\n", 60)), HasSubstr("an alias expands"));
}

TEST(Source, ALongProgramIsNotTakenForADeepOne) {
  const std::string chain = repeated("%v{0} = kc.gemm %v{1}, %v0 : (!m, !m) -> !m\n", 2000);
  EXPECT_EQ(compile("func.func @f(%v0: !m) -> !m {" + chain + "return %v2000 : !m }").functions[0].source.size(),
            2000);
}

TEST(Source, RunawayCallsAreRefused) {
  const auto calls = [](const std::string& body, int depth) {
    return "func.func private @f0(%a: !m) -> !m { %r = kc.gemm %a, %a : (!m, !m) -> !m  return %r : !m }\n" +
           repeated("func.func private @f{0}(%a: !m) -> !m {{" + body + " return %r : !m }}\n", depth) +
           fmt::format("func.func @main(%a: !m) -> !m {{ %r = call @f{}(%a) : (!m) -> !m  return %r : !m }}",
                       depth);
  };
  EXPECT_THAT(refusal(calls("%r = call @f{1}(%a) : (!m) -> !m", 100)), HasSubstr("calls nest more than 64 deep"));
  EXPECT_THAT(refusal(calls("%s = call @f{1}(%a) : (!m) -> !m  %r = call @f{1}(%s) : (!m) -> !m", 40)),
              HasSubstr("calls expand to more than 100000 ops"));
}

}  // namespace
}  // namespace kernelc::testing
