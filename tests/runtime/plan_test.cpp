// A plan's JSON form, and the faults that validation must catch in one.
#include <cmath>

#include "plan/json.hpp"
#include "plan/validate.hpp"
#include "tests/runtime/support.hpp"

namespace kernelc::testing {
namespace {

using namespace plan;

// Copies its argument to its result, a tile at a time.
Plan tiled_copy() {
  const Type vector{KC_OPERAND_TENSOR, KC_ELEMENT_F64, 1};
  const Tile tile{{{extent(0, 0)}}, {{2, 0, {0}}, {3, 1, {0}}}, {{Launch{0, {2}, {3}}}}};
  const plan::Function function{"main",
                                {4, vector},
                                {{"x", 0, {kDynamic}}},
                                {{"y", 1, {kDynamic}}},
                                {{Allocate{1, {extent(0, 0)}}}, {Select{{{"only", spec("launch"), {{tile}}}}}}}};
  return {"cpu", "", {{"copy", {}, {vector}, {vector}}}, {function}};
}

Steps& steps_of(Plan& plan) { return plan.functions[0].steps; }
Tile& tile_of(Plan& plan) {
  return std::get<Tile>(std::get<Select>(steps_of(plan)[1].action).alternatives[0].steps[0].action);
}

TEST(PlanJson, KeepsEveryBitAndKindOfAnAttribute) {
  const Op op{"op",
              {{"whole", 2.0},
               {"tenth", 0.1},
               {"tiny", 0x1p-1074},
               {"infinite", -INFINITY},
               {"zero", -0.0},
               {"integer", int64_t{2}},
               {"text", "größe"},
               {"list", std::vector<int64_t>{}}}};
  const Attributes read = from_text<Op>(to_text(op)).attributes;
  EXPECT_EQ(read, op.attributes);
  EXPECT_TRUE(std::signbit(std::get<double>(read.at("zero"))));
}

TEST(PlanJson, ReadsBackWhatItWrote) {
  const std::string text = to_text(tiled_copy());
  EXPECT_EQ(to_text(from_text<Plan>(text)), text);
  EXPECT_NO_THROW(validate(from_text<Plan>(text)));
}

Expression& size_of_result(Plan& plan) { return std::get<Allocate>(steps_of(plan)[0].action).shape[0]; }

TEST(PlanJson, WritesWhatExpressionsShareOnce) {
  constexpr int kLevels = 20000;
  Plan plan = tiled_copy();
  Expression& size = size_of_result(plan);
  for (int level = 0; level < kLevels; ++level) size = size * size + integer(INT64_MAX - level);
  const std::string text = to_text(plan);
  EXPECT_LT(text.size(), 100 * kLevels);
  Plan read = from_text<Plan>(text);
  EXPECT_NO_THROW(validate(read));
  EXPECT_TRUE(size_of_result(read) == size);
  EXPECT_THROW(from_text<Plan>(replaced(text, "[\"shared\",0]", "[\"shared\",7]")), std::runtime_error);
}

TEST(PlanJson, RefusesTextThatIsNoPlan) {
  const std::string text = to_text(tiled_copy());
  for (const std::string& broken :
       {text.substr(0, 50), replaced(text, "\"tile\"", "\"loop\""), replaced(text, "f64", "f65"),
        replaced(text, "\"value\":1", "\"value\":4294967297"), std::string(100000, '[')}) {
    EXPECT_THROW(from_text<Plan>(broken), std::runtime_error);
  }
}

TEST(PlanValidation, CatchesEachKindOfFault) {
  const std::vector<std::pair<const char*, void (*)(Plan&)>> faults{
      {"value that doesn't exist", [](Plan& plan) { tile_of(plan).slices[0].source = 9; }},
      {"axis that doesn't exist", [](Plan& plan) { tile_of(plan).axes[0].extent = extent(0, 1); }},
      {"not distinct axes", [](Plan& plan) { tile_of(plan).slices[0].axes = {1}; }},
      {"granule", [](Plan& plan) { tile_of(plan).axes[0].granule = 0; }},
      {"op that doesn't exist", [](Plan& plan) { plan.ops.clear(); }},
      {"don't fit its op", [](Plan& plan) { plan.ops[0].inputs[0].element = KC_ELEMENT_F32; }},
      {"has no memory", [](Plan& plan) { steps_of(plan).push_back({Launch{0, {2}, {1}}}); }},
      {"didn't allocate", [](Plan& plan) { tile_of(plan).steps.push_back({Release{1}}); }},
      {"a condition is not an i1 tensor of rank 0", [](Plan& plan) { steps_of(plan).push_back({Assert{0}}); }},
      {"never allocated", [](Plan& plan) { steps_of(plan).clear(); }},
      {"alias", [](Plan& plan) { plan.functions[0].results[0].alias = 1; }},
  };
  for (const auto& [message, plant] : faults) {
    Plan plan = tiled_copy();
    plant(plan);
    EXPECT_THAT([&] { validate(plan); }, ::testing::ThrowsMessage<std::runtime_error>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace kernelc::testing
