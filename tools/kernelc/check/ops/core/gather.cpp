// kc.gather.
#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

Values gather(const Call& call) {
  const Value& x = call.inputs[0];
  const Value& indices = call.inputs[1];
  Shape shape = indices.shape();
  shape.insert(shape.end(), x.shape().begin() + 1, x.shape().end());
  const Value result = call.result(shape);
  const int64_t width = count_of(std::span(x.shape()).subspan(1));
  for (int64_t at = 0; at < indices.count(); ++at) {
    std::copy_n(&x[static_cast<int64_t>(indices[at]) * width], width, &result[at * width]);
  }
  return {result};
}

[[maybe_unused]] const bool kHasGather = register_rules({{"kc.gather", gather}});

}  // namespace
}  // namespace kernelc::check::plain
