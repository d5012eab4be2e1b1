// What outlasts a call: digits of bound arguments, and tuned variants.
#include "tests/runtime/calls.hpp"

namespace kernelc::testing {
namespace {

using State = Calls;

int count_of(const std::string& report, const std::string& op) {
  const std::string quoted = '"' + op + '"';
  int count = 0;
  for (size_t at = report.find(quoted); at != std::string::npos; at = report.find(quoted, at + 1)) ++count;
  return count;
}

TEST_F(State, ABoundFactorIsSplitOnceForEachBinding) {
  Instance instance(load());
  const auto splits_in_a_call = [&](double wanted) {
    instance.launch(std::array{a_.value("a"), c_.value("c")}, std::array{out_.value()});
    EXPECT_THAT(out_.entries, Each(wanted));
    return count_of(instance.report(), "residue.split");
  };
  instance.bind(b_.value("b"));
  EXPECT_EQ(splits_in_a_call(37), 2);
  EXPECT_EQ(splits_in_a_call(37), 1);

  std::ranges::fill(b_.entries, 0.25);
  instance.bind(b_.value("b"));
  EXPECT_EQ(splits_in_a_call(8.5), 2);
  EXPECT_EQ(splits_in_a_call(8.5), 1);

  instance.unbind("b");
  std::ranges::fill(b_.entries, 1);
  instance.launch(arguments(), std::array{out_.value()});
  EXPECT_THAT(out_.entries, Each(13));
}

TEST_F(State, PrepareSplitsSoThatNoLaunchHasTo) {
  Instance instance(load());
  HostMatrix largest(3, 500, 1);
  HostMatrix largest_c(2, 500, 1);
  instance.bind(a_.value("a"));
  int stream = 0;
  spy("spy_on_default_stream") = 0;
  instance.prepare(std::array{largest.value(), largest_c.value()}, &stream);
  EXPECT_EQ(spy("spy_on_default_stream"), 0);
  const int before = spy("spy_slow_calls");
  instance.launch(std::array{b_.value(), c_.value()}, std::array{out_.value()});
  EXPECT_EQ(spy("spy_slow_calls"), before);
  EXPECT_THAT(out_.entries, Each(37));
  EXPECT_EQ(count_of(instance.report(), "residue.split"), 1);
}

TEST_F(State, AFactorTooLargeToKeepIsSplitInEveryCall) {
  // With fewer rows it would be a thin product, which has no digits.
  HostMatrix rows(9, 2000, 1);
  HostMatrix weights(2000, 600, 2);
  HostMatrix c(9, 600, 3);
  HostMatrix out(9, 600, 0);
  Instance instance(load(), 12 << 20);
  instance.bind(weights.value("b"));
  for (int call = 0; call < 2; ++call)
    instance.launch(std::array{rows.value(), c.value()}, std::array{out.value()});
  EXPECT_THAT(out.entries, Each(4003));
  EXPECT_EQ(count_of(instance.report(), "residue.split"), 2);
}

TEST_F(State, ATunedVariantServesLaterInstancesUnlessOneIsForced) {
  scratch_.set("KERNELC_CACHE_DIR", scratch_.folder() / "cache");
  const auto variant_taken = [&](HostMatrix& a, HostMatrix& b) {
    Instance(load("fp64 = \"native\""))
        .launch(std::array{a.value(), b.value(), c_.value()}, std::array{out_.value()});
    return spy("spy_last_variant");
  };
  Instance tuned(load("fp64 = \"native\""));
  spy("spy_offers_variants") = 1;
  EXPECT_THAT(tuned.measure(arguments(), std::array{out_.value()}, 1),
              AllOf(HasSubstr("heuristic"), HasSubstr("a poor guess"), HasSubstr("null")));
  EXPECT_EQ(variant_taken(a_, b_), 7);
  EXPECT_THAT(tuned.measure(arguments(), std::array{out_.value()}, 3, true),
              AllOf(HasSubstr("tuning"), Not(HasSubstr("null"))));
  EXPECT_EQ(variant_taken(a_, b_), 8);

  HostMatrix other_a(2, 5, 1);
  HostMatrix other_b(5, 4, 1);
  EXPECT_EQ(variant_taken(other_a, other_b), 7);
  scratch_.set("KERNELC_VARIANT", "stalling");
  EXPECT_EQ(variant_taken(a_, b_), 7);
  spy("spy_offers_variants") = 0;
}

}  // namespace
}  // namespace kernelc::testing
