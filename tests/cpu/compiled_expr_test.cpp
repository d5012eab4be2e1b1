// A compiled fused expression gives the interpreter's bits, and the interpreter is there when it can't be compiled.
#include <gmock/gmock.h>
#include <sys/prctl.h>

#include <fstream>
#include <kernelc/plugin.hpp>
#include <thread>

#include "tests/cpu/expr_harness.hpp"

namespace kernelc::cpu::test {
namespace {

using backends::bytes_of;
using backends::is_float;
using ::testing::ExitedWithCode;

constexpr kc_element kI64 = KC_ELEMENT_I64;
constexpr std::array kIntegerOutcomes{1, 2, 3, 4, 5, 6, 17, 19, 20, 22};

std::vector<kc_element> all_types() {
  std::vector<kc_element> types(kFloats.begin(), kFloats.end());
  types.insert(types.end(), kIntegers.begin(), kIntegers.end());
  return types;
}

bool can_bitcast(kc_element from, kc_element to) {
  return bytes_of(from) == bytes_of(to) && from != KC_ELEMENT_I1 && to != KC_ELEMENT_I1;
}

// A NaN's sign and payload are not specified, so no opcode here shows those of one that has been computed.
class RandomExpr {
 public:
  RandomExpr(uint64_t seed, bool is_indexed) : random_(seed) {
    const std::vector<kc_element> all = all_types();
    types_ = {KC_ELEMENT_F32, pick(all), pick(all)};
    values_.push_back(expr.add({Opcode::kIn, KC_ELEMENT_F32}));
    for (int i = 0; i < 5; ++i) values_.push_back(expr.load(pick(types_), one_in(5)));
    loads_ = values_;
    for (int axis = 0; axis < 2; ++axis)
      indices_[axis] = expr.add({.opcode = Opcode::kIndex, .type = kI64, .integer = axis});
    if (one_in(3)) values_.insert(values_.end(), indices_.begin(), indices_.end());
    for (int i = 0; is_indexed && i < 2; ++i) {
      const std::optional<int> row = one_in(4) ? std::optional(coordinate(0)) : std::nullopt;
      values_.push_back(expr.load_at(pick(types_), coordinate(1), row));
    }
    const size_t first_result = is_indexed ? values_.size() - 2 : values_.size();
    for (uint64_t left = 1 + random_() % (one_in(4) ? 120 : 15); left > 0; --left) values_.push_back(step());

    for (int i = 0; i < 3; ++i) expr.store(values_[first_result + random_() % (values_.size() - first_result)]);
    if (is_indexed && one_in(4))
      expr.store_at(pick(values_), expr.apply(Opcode::kAddi, kI64, {indices_[1], small_constant()}));
    // The sum keeps many values alive at once.
    int sum = values_[0];
    for (size_t i = values_.size(); i-- > first_result;) {
      if (one_in(2)) sum = expr.apply(Opcode::kMaxnumf, KC_ELEMENT_F32, {sum, cast(values_[i], KC_ELEMENT_F32)});
    }
    expr.apply(Opcode::kYield, KC_ELEMENT_F32, {sum});
  }

  Expr expr;

 private:
  bool one_in(uint64_t count) { return random_() % count == 0; }
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[random_() % list.size()];
  }

  int cast(int value, kc_element to) { return expr.apply(Opcode::kCast, to, {value}); }
  int small_constant() { return expr.constant(kI64, random_() % 50 - 10); }

  int value_of(kc_element type) {
    if (one_in(6)) return expr.constant(type, edge_bits(random_, type));
    for (int tries = 0; tries < 6; ++tries) {
      if (const int value = pick(values_); expr.type_of(value) == type) return value;
    }
    return cast(pick(values_), type);
  }

  // As in pads, rolls, flips, rotary embeddings and gathers.
  int coordinate(int axis) {
    const int index = indices_[axis];
    const int moved = expr.apply(one_in(5) ? Opcode::kSubi : Opcode::kAddi, kI64, {small_constant(), index});
    if (one_in(3)) return moved;
    if (one_in(3) && expr.fused.tensor_inputs.size() < 8) {
      const int loaded = expr.load(pick(std::array{kI64, KC_ELEMENT_I32, KC_ELEMENT_BF16}));
      const int within = expr.apply(Opcode::kRemsi, kI64, {cast(loaded, kI64), expr.constant(kI64, 40)});
      return expr.apply(Opcode::kCheckIndex, kI64, {within, expr.constant(kI64, 38), indices_[1]});
    }
    const int is_first = expr.apply(Opcode::kCmpi, KC_ELEMENT_I1, {index, small_constant()}, backends::kLess);
    values_.push_back(is_first);
    return expr.apply(Opcode::kSelect, kI64,
                      {is_first, moved, expr.apply(Opcode::kSubi, kI64, {index, small_constant()})});
  }

  int step() {
    const kc_element type = one_in(8) ? KC_ELEMENT_I1 : pick(types_);
    const uint64_t kind = random_() % 10;
    if (kind == 0) return expr.apply(one_in(2) ? Opcode::kCast : Opcode::kUnsignedCast, type, {pick(values_)});
    if (kind == 1)
      return expr.apply(Opcode::kSelect, type, {value_of(KC_ELEMENT_I1), value_of(type), value_of(type)});
    if (kind == 2) {
      return expr.apply(is_float(type) ? Opcode::kCmpf : Opcode::kCmpi, KC_ELEMENT_I1,
                        {value_of(type), value_of(type)},
                        is_float(type) ? static_cast<int>(random_() % 16) : pick(kIntegerOutcomes));
    }
    if (const int from = pick(loads_); kind == 3 && can_bitcast(expr.type_of(from), type))
      return expr.apply(Opcode::kBitcast, type, {from});
    // Most programs have no opcode that needs a call, since those change how the whole loop is made.
    Arithmetic chosen = pick(opcodes_);
    while (chosen.takes_floats != is_float(type) || chosen.opcode == Opcode::kCopysign ||
           (is_plain_ && std::ranges::count(kPlain, chosen.opcode) == 0))
      chosen = pick(opcodes_);
    std::vector<int> operands(chosen.operands);
    for (int& operand : operands) operand = value_of(type);
    return expr.apply(chosen.opcode, type, operands);
  }

  static constexpr std::array kPlain{Opcode::kAddf,  Opcode::kSubf,     Opcode::kMulf, Opcode::kFma,  Opcode::kDivf,
                                     Opcode::kNegf,  Opcode::kMaximumf, Opcode::kTanh, Opcode::kAddi, Opcode::kMuli,
                                     Opcode::kMinsi, Opcode::kAndi,     Opcode::kXori, Opcode::kShrsi};

  Random random_;
  bool is_plain_ = !one_in(3);
  std::vector<Arithmetic> opcodes_ = arithmetic_opcodes();
  std::vector<kc_element> types_;
  std::vector<int> values_;
  std::vector<int> loads_;
  std::array<int, 2> indices_{};
};

class CompiledExpr : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!compiling_.compiles_exprs) GTEST_SKIP() << "fused expressions are not compiled on this path";
  }

  ::testing::AssertionResult agrees(const Expr& expr, const Trial& trial = {1, 3, 1003, Layouts::kDense}) const {
    Machine interpreting = compiling_;
    interpreting.compiles_exprs = false;
    ::testing::AssertionResult result =
        same_bits(evaluate(compiling_, expr, trial), evaluate(interpreting, expr, trial));
    if (!result)
      result << " of " << trial.rows << " by " << trial.columns << ", seed " << trial.seed << expr.text();
    return result;
  }

  ::testing::AssertionResult agrees_on(Opcode opcode, kc_element type, const std::vector<kc_element>& operand_types,
                                       int64_t outcomes = 0) const {
    Expr expr;
    std::vector<int> operands(operand_types.size());
    std::ranges::transform(operand_types, operands.begin(), [&](kc_element each) { return expr.load(each); });
    expr.store(expr.apply(opcode, type, operands, outcomes));
    // A narrow result is rounded in another way where it is not only stored.
    if (backends::is_narrow(type))
      expr.store(expr.apply(Opcode::kCast, KC_ELEMENT_F64, {expr.apply(opcode, type, operands, outcomes)}));
    return agrees(expr);
  }

  Machine compiling_ = detect_machine(1);
};

TEST_F(CompiledExpr, EveryOpcodeOfEveryType) {
  for (const kc_element type : all_types()) {
    for (const auto& [opcode, operands, takes_floats] : arithmetic_opcodes()) {
      if (takes_floats != is_float(type)) continue;
      ASSERT_TRUE(agrees_on(opcode, type, std::vector(operands, type)));
    }
    ASSERT_TRUE(agrees_on(Opcode::kSelect, type, {KC_ELEMENT_I1, type, type}));
    for (int outcomes = 0; outcomes < (is_float(type) ? 16 : 23); ++outcomes) {
      if (!is_float(type) && std::ranges::count(kIntegerOutcomes, outcomes) == 0) continue;
      ASSERT_TRUE(agrees_on(is_float(type) ? Opcode::kCmpf : Opcode::kCmpi, KC_ELEMENT_I1, {type, type}, outcomes));
    }
  }
}

TEST_F(CompiledExpr, EveryCast) {
  for (const kc_element from : all_types()) {
    for (const kc_element to : all_types()) {
      ASSERT_TRUE(agrees_on(Opcode::kCast, to, {from}));
      ASSERT_TRUE(agrees_on(Opcode::kUnsignedCast, to, {from}));
      ASSERT_TRUE(!can_bitcast(from, to) || agrees_on(Opcode::kBitcast, to, {from}));
    }
  }
}

TEST_F(CompiledExpr, ClampsByAConstantKeepTheRulesForZerosAndNan) {
  for (const kc_element type : {KC_ELEMENT_F32, KC_ELEMENT_F64}) {
    for (const double limit : {0.0, -0.0, 1.5, double{-INFINITY}, double{NAN}}) {
      Expr expr;
      const int x = expr.load(type);
      const int constant = expr.add({.type = type, .real = limit});
      for (const Opcode opcode : {Opcode::kMaximumf, Opcode::kMinimumf, Opcode::kMaxnumf, Opcode::kMinnumf}) {
        expr.store(expr.apply(opcode, type, {x, constant}));
        expr.store(expr.apply(opcode, type, {constant, x}));
      }
      ASSERT_TRUE(agrees(expr));
    }
  }
}

TEST_F(CompiledExpr, RandomProgramsInAnyLayout) {
  constexpr std::array<int64_t, 5> kRows{1, 2, 5, 12, 37};
  constexpr std::array<int64_t, 11> kColumns{1, 3, 4, 8, 13, 16, 32, 47, 64, 88, 300};
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    const Trial trial{seed, kRows[seed % 5], kColumns[seed % 11],
                      seed % 3 == 0 ? Layouts::kAny : Layouts::kStreamed};
    ASSERT_TRUE(agrees(RandomExpr(seed, seed % 2 == 1).expr, trial));
  }
}

Expr exp_of_input() {
  Expr expr;
  expr.apply(Opcode::kYield, KC_ELEMENT_F32,
             {expr.apply(Opcode::kExp, KC_ELEMENT_F32, {expr.add({Opcode::kIn, KC_ELEMENT_F32})})});
  return expr;
}

bool gives_ones(const Interpreter& interpreter) {
  alignas(64) char scratch[32768];
  std::vector<float> values(100);
  const ExprArguments arguments{};
  Evaluator(interpreter, arguments, scratch).run({}, 1, std::ssize(values), {values.data()}, {values.data()});
  return std::ranges::count(values, 1.0F) == std::ssize(values);
}

TEST_F(CompiledExpr, ThreadsAndTheChildOfAForkShareIt) {
  const Interpreter shared(compiling_, exp_of_input().fused);
  const auto both_work = [&] { return gives_ones(shared) && gives_ones({compiling_, exp_of_input().fused}); };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 50; ++round) EXPECT_TRUE(both_work());
      });
    }
  }
  EXPECT_EXIT(std::_Exit(both_work() ? 0 : 1), ExitedWithCode(0), "");
}

TEST_F(CompiledExpr, NoPageIsWritableAndExecutable) {
  const Interpreter interpreter(compiling_, exp_of_input().fused);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) EXPECT_EQ(line.find(" rwx"), std::string::npos) << line;
}

TEST_F(CompiledExpr, WhereExecutableMemoryIsRefusedItWarnsOnceAndInterprets) {
  // What systemd's MemoryDenyWriteExecute uses, since Linux 6.3.
  constexpr int kSetMdwe = 65;
  constexpr int kGetMdwe = 66;
  if (prctl(kGetMdwe, 0L, 0L, 0L, 0L) < 0) GTEST_SKIP() << "this kernel has no PR_SET_MDWE";
  static int warnings = 0;
  const kc_host host{.size = sizeof host,
                     .log = [](void* /*self*/, kc_plugin_log_level level, const char* message) {
                       warnings += level == KC_PLUGIN_LOG_WARNING ? 1 : 0;
                       std::fputs(message, stderr);
                     }};
  compiling_.host = &host;
  const auto goes_on = [&] {
    prctl(kSetMdwe, 1L, 0L, 0L, 0L);
    const Interpreter first(compiling_, exp_of_input().fused);
    const Interpreter second(compiling_, exp_of_input().fused);
    return !first.is_compiled() && gives_ones(first) && gives_ones(second) && warnings == 1;
  };
  EXPECT_EXIT(std::_Exit(goes_on() ? 0 : 1), ExitedWithCode(0), "refuses executable memory");
}

TEST(CompiledExprSetting, TheEnvironmentTurnsItOff) {
  setenv("KERNELC_CPU_JIT", "0", 1);
  EXPECT_FALSE(detect_machine(1).compiles_exprs);
  setenv("KERNELC_CPU_JIT", "off", 1);
  EXPECT_THAT([] { detect_machine(1); },
              ::testing::ThrowsMessage<plugin::Failure>(::testing::HasSubstr("not 0 or 1")));
  unsetenv("KERNELC_CPU_JIT");
}

}  // namespace
}  // namespace kernelc::cpu::test
