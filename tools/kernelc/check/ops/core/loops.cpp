// scf.for, scf.while and scf.if.
#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

Values counted_loop(const Call& call) {
  const Real step = call.inputs[2][0];
  Values carried(call.inputs.begin() + 3, call.inputs.end());
  Value index = call.inputs[0];
  while (step > 0 && index[0] < call.inputs[1][0]) {
    carried.insert(carried.begin(), index);
    carried = call.regions.at(0)(carried);
    index = index.copy();
    index[0] += step;
  }
  return carried;
}

Values conditional_loop(const Call& call) {
  for (Values carried = call.inputs;; carried = call.regions.at(1)(carried)) {
    carried = call.regions.at(0)(carried);
    const bool goes_on = carried.at(0)[0] != 0;
    carried.erase(carried.begin());
    if (!goes_on) return carried;
  }
}

Values branch(const Call& call) {
  const size_t taken = call.inputs[0][0] != 0 ? 0 : 1;
  return taken < call.regions.size() ? call.regions[taken]({}) : Values{};
}

[[maybe_unused]] const bool kHasLoops =
    register_rules({{"scf.for", counted_loop}, {"scf.while", conditional_loop}, {"scf.if", branch}});

}  // namespace
}  // namespace kernelc::check::plain
