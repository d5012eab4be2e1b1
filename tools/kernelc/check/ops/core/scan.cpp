// kc.scan.
#include "tools/kernelc/check/ops/core/reduced.hpp"

namespace kernelc::check::plain {
namespace {

Values scan(const Call& call) {
  const Value& x = call.inputs[0];
  const Value result = call.result(x.shape());
  if (x.count() == 0) return {result};
  const auto kind = call.op.attribute<std::string>("kind", "");
  const bool exclusive = call.op.attribute("exclusive", false);
  const bool reverse = call.op.attribute("reverse", false);
  const int64_t rank = std::ssize(x.shape());
  const int64_t axis = (call.op.attribute<int64_t>("axis", -1) + rank) % rank;
  const int64_t length = x.shape()[axis];
  const int64_t stride = row_major_strides(x.shape())[axis];
  call.workers.for_each(x.count() / length, [&](int64_t line) {
    Reduced reduced(kind, x.dtype(), result.dtype());
    for (int64_t step = 0; step < length; ++step) {
      const int64_t at = (line / stride * length + (reverse ? length - 1 - step : step)) * stride + line % stride;
      if (!exclusive) reduced.add(x[at]);
      result[at] = reduced.result(call, at);
      if (exclusive) reduced.add(x[at]);
    }
  });
  return {result};
}

[[maybe_unused]] const bool kHasScan = register_rules({{"kc.scan", scan}});

}  // namespace
}  // namespace kernelc::check::plain
