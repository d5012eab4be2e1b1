#include "runtime/schedule/control_flow.hpp"

namespace kernelc::runtime {
namespace {

// A long loop is cut into runs of about this many launches, each of which is replayed as one.
constexpr double kLaunchesInARun = 64;

ControlFlow times(int64_t count, const ControlFlow& body) {
  return {.kind = ControlFlow::Kind::kRepeat,
          .count = count,
          .parts = {body},
          .length = static_cast<double>(count) * body.length,
          .waits_at = count == 0 ? "" : body.waits_at};
}

}  // namespace

ControlFlow ControlFlow::launches(size_t first, size_t end) {
  return {.first = first, .end = end, .length = static_cast<double>(end - first)};
}

ControlFlow ControlFlow::sequence(std::vector<ControlFlow> parts) {
  std::erase_if(parts, [](const ControlFlow& part) { return part.is_empty(); });
  if (parts.size() == 1) return std::move(parts[0]);
  ControlFlow flow{.kind = Kind::kRepeat, .parts = std::move(parts)};
  for (const ControlFlow& part : flow.parts) {
    flow.length += part.length;
    if (flow.waits_at.empty()) flow.waits_at = part.waits_at;
  }
  return flow;
}

ControlFlow ControlFlow::repeat(int64_t count, const ControlFlow& body) {
  const auto in_a_run = static_cast<int64_t>(kLaunchesInARun / std::max(body.length, 1.0));
  if (in_a_run <= 1 || count < 2 * in_a_run) return times(count, body);
  return sequence({times(count / in_a_run, times(in_a_run, body)), times(count % in_a_run, body)});
}

ControlFlow ControlFlow::decided_by(Kind kind, std::vector<Placed> conditions, std::vector<ControlFlow> parts,
                                    std::string location) {
  ControlFlow flow{.kind = kind, .parts = std::move(parts), .conditions = std::move(conditions)};
  for (const ControlFlow& part : flow.parts) flow.length += part.length;
  flow.waits_at = std::move(location) + ": this condition must be read back from the device";
  return flow;
}

}  // namespace kernelc::runtime
