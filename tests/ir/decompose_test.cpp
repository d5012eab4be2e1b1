// What becomes of an op that has a decomposition, on targets that lack some ops.
#include <set>

#include "tests/ir/programs.hpp"

namespace kernelc::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Decompose : public ::testing::Test {
 protected:
  // The name of each op of the plan, with a star if the CPU plugin runs it.
  std::vector<std::string> ops_without(const std::set<std::string>& lacked) {
    const auto objection = [&](const plan::Op& op, int /*since*/) {
      return lacked.contains(op.name) ? std::optional("it lacks " + op.name) : std::nullopt;
    };
    plan_ = source_.plan(kTarget, {objection, [](const plan::Op&, const std::string&) { return kTarget; }});
    plan::validate(plan_);
    std::vector<std::string> names;
    names.reserve(plan_.ops.size());
    for (const plan::Op& op : plan_.ops) names.push_back(op.name + (op.handover ? "*" : ""));
    return names;
  }

  codegen::Source source_{R"(func.func @f(%x: tensor<?x?xbf16>, %g: tensor<?xf32>) -> tensor<?x?xbf16> {
%y = kc.rms_norm %x, %g : (tensor<?x?xbf16>, tensor<?xf32>) -> tensor<?x?xbf16>
return %y : tensor<?x?xbf16> })",
                          "model.ir",
                          {}};
  plan::Plan plan_;
};

TEST_F(Decompose, APluginWithTheOpRunsIt) {
  EXPECT_THAT(ops_without({"kc.reduce"}), ElementsAre("normalize"));
  EXPECT_THAT(source_.remarks(), IsEmpty());
}

TEST_F(Decompose, APluginWithThePiecesRunsThoseAndSaysSo) {
  EXPECT_THAT(ops_without({"kc.rms_norm"}),
              AllOf(Contains("reduce"), Not(Contains("normalize")), Each(Not(HasSubstr("*")))));
  EXPECT_THAT(source_.remarks(), ElementsAre(HasSubstr("model.ir:2:6: it lacks kc.rms_norm; its decomposition")));
  const std::string place = "model.ir:2:6 (from the decomposition of kc.rms_norm)";
  for (const plan::Launch& launch : steps_of<plan::Launch>(plan_.functions[0].steps))
    EXPECT_EQ(launch.location, place);
  EXPECT_THAT(steps_of<plan::Require>(plan_.functions[0].steps).at(0).message,
              HasSubstr(place + ": kc.rms_norm: gamma has"));
}

TEST_F(Decompose, WithoutAPieceTheWholeOpGoesToTheCpu) {
  EXPECT_THAT(ops_without({"kc.rms_norm", "math.sqrt"}), ElementsAre("normalize*"));
  EXPECT_THAT(source_.remarks(), IsEmpty());
}

TEST_F(Decompose, EachTargetDecidesAnew) {
  EXPECT_THAT(ops_without({"kc.rms_norm"}), Contains("reduce"));
  EXPECT_THAT(ops_without({}), ElementsAre("normalize"));
}

}  // namespace
}  // namespace kernelc::testing
