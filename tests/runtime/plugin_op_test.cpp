// The checks that kernelc/plugin.hpp gives the reader of an op.
#include <gmock/gmock.h>

#include <kernelc/plugin.hpp>

namespace kernelc::plugin {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class OpWithAKind : public testing::Test {
 protected:
  const kc_attribute kind_{.size = sizeof(kc_attribute), .name = "kind", .kind = KC_ATTRIBUTE_TEXT, .text = "max"};
  const kc_attribute* attributes_[1] = {&kind_};
  const kc_operand_type tensor_{.size = sizeof(kc_operand_type)};
  const kc_operand_type* operands_[2] = {&tensor_, &tensor_};
  const kc_op raw_{sizeof(kc_op), "fold", attributes_, 1, operands_, 2, operands_, 1};
  const Op op_{&raw_};
};

TEST_F(OpWithAKind, IsRefusedByAReaderThatDoesNotKnowTheAttribute) {
  EXPECT_NO_THROW(op_.require_only({"axis", "kind"}));
  EXPECT_THAT([&] { op_.require_only({"axis"}); }, ThrowsMessage<Failure>(HasSubstr("unknown attribute 'kind'")));
}

TEST_F(OpWithAKind, IsRefusedByAReaderThatDoesNotKnowTheValue) {
  EXPECT_EQ(op_.choice("kind", {"sum", "max"}), 1);
  EXPECT_THAT([&] { op_.choice("kind", {"sum"}); }, ThrowsMessage<Failure>(HasSubstr("unknown value 'max'")));
}

TEST_F(OpWithAKind, IsRefusedByAReaderOfOtherOperands) {
  EXPECT_NO_THROW(op_.require_operands(1, 2, 1));
  EXPECT_THROW(op_.require_operands(1, 1, 1), Failure);
  EXPECT_THROW(op_.require_operands(3, 4, 1), Failure);
  EXPECT_THROW(op_.require_operands(2, 2, 2), Failure);
}

}  // namespace
}  // namespace kernelc::plugin
