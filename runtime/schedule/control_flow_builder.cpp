#include "runtime/schedule/control_flow_builder.hpp"

#include <algorithm>
#include <utility>

#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

// Each takes about a kilobyte of the host's memory. A loop that is short enough to be one graph is kept whole.
constexpr double kMostUnrolledLaunches = 4096;

}  // namespace

void ControlFlowBuilder::close_launches() {
  if (placed_ == launches_.size()) return;
  ControlFlow flow = ControlFlow::launches(std::exchange(placed_, launches_.size()), launches_.size());
  const auto own = std::span(launches_).subspan(flow.first);
  if (const auto waiting = std::ranges::find(own, true, &ScheduledLaunch::is_handed_over); waiting != own.end())
    flow.waits_at = waiting->step->location + ": this op runs on the cpu plugin";
  parts_.push_back(std::move(flow));
}

ControlFlow ControlFlowBuilder::flow_of(const plan::Steps& steps) {
  close_launches();
  std::vector<ControlFlow> outer = std::exchange(parts_, {});
  steps_.run_scoped(steps);
  close_launches();
  return ControlFlow::sequence(std::exchange(parts_, std::move(outer)));
}

void ControlFlowBuilder::swap_carried(const plan::Loop& loop) {
  for (const plan::Loop::Carried& carried : loop.carried)
    std::swap(values_[carried.current], values_[carried.next]);
}

ControlFlow ControlFlowBuilder::iterate(const plan::Loop& loop) {
  placed_ = launches_.size();
  ControlFlow flow = flow_of(loop.steps);
  swap_carried(loop);
  ++values_.iterations().back().number;
  return flow;
}

void ControlFlowBuilder::rewind(const plan::Loop& loop, int64_t iteration) {
  if ((std::exchange(values_.iterations().back().number, iteration) - iteration) % 2 != 0) swap_carried(loop);
}

ControlFlow ControlFlowBuilder::settle(const plan::Loop& loop) {
  std::vector<ControlFlow> copies;
  copies.reserve(loop.carried.size());
  for (const plan::Loop::Carried& carried : loop.carried) copies.push_back(flow_of(carried.settle));
  return ControlFlow::sequence(std::move(copies));
}

ControlFlow ControlFlowBuilder::counted(const plan::Loop& loop, int64_t count) {
  if (count <= 0) return {};
  ControlFlow first = iterate(loop);
  std::vector<ControlFlow> parts;
  if (count == 1 || values_.iterations().back().was_read) {
    parts.push_back(unrolled(loop, count, std::move(first)));
  } else {
    parts = {ControlFlow::repeat(count / 2, ControlFlow::sequence({first, iterate(loop)})),
             ControlFlow::repeat(count % 2, first)};
  }
  rewind(loop, 0);
  if (count % 2 != 0) parts.push_back(settle(loop));
  return ControlFlow::sequence(std::move(parts));
}

ControlFlow ControlFlowBuilder::unrolled(const plan::Loop& loop, int64_t count, ControlFlow first) {
  std::vector<ControlFlow> parts;
  double kept = 0;
  const auto keep = [&](ControlFlow part) {
    if (part.is_empty()) return;
    kept += std::max(part.length, 1.0);
    parts.push_back(std::move(part));
  };
  keep(std::move(first));
  while (iterations_done() < count && kept <= kMostUnrolledLaunches) keep(iterate(loop));
  if (iterations_done() < count) parts.push_back(deferred(loop, count));
  return ControlFlow::sequence(std::move(parts));
}

ControlFlow ControlFlowBuilder::deferred(const plan::Loop& loop, int64_t count) {
  ControlFlow flow{.kind = ControlFlow::Kind::kDeferred};
  const int64_t first = iterations_done();
  steps_.dry_run([&] {
    const ControlFlow part = iterate(loop);
    flow.length += part.length;
    if (flow.waits_at.empty()) flow.waits_at = part.waits_at;
    return iterations_done() < count;
  });
  placed_ = launches_.size();
  rewind(loop, first);
  flow.iterations = steps_.defer(loop, count);
  return flow;
}

ControlFlow ControlFlowBuilder::conditional(const plan::Loop& loop) {
  std::vector<Placed> conditions;
  std::vector<ControlFlow> parts;
  for (int turn = 0; turn < 2; ++turn) {
    conditions.push_back(values_[*loop.condition]);
    parts.push_back(iterate(loop));
  }
  parts.push_back(settle(loop));
  return ControlFlow::decided_by(ControlFlow::Kind::kWhile, std::move(conditions), std::move(parts), loop.location);
}

void ControlFlowBuilder::add(const plan::Loop& loop) {
  for (const plan::Loop::Carried& carried : loop.carried) {
    if (!std::ranges::equal(shape_of(values_[carried.current].operand), shape_of(values_[carried.next].operand)))
      values_.refuse_plan("carries tensors of two shapes");
  }
  const int64_t count = values_.integer(loop.count);
  close_launches();
  values_.iterations().emplace_back();
  ControlFlow flow = loop.condition ? conditional(loop) : counted(loop, count);
  values_.iterations().pop_back();
  parts_.push_back(std::move(flow));
}

void ControlFlowBuilder::add(const plan::Branch& branch) {
  ControlFlow flow =
      branch.condition
          ? ControlFlow::decided_by(ControlFlow::Kind::kBranch, {values_[*branch.condition]},
                                    {flow_of(branch.taken), flow_of(branch.otherwise)}, branch.location)
          : flow_of(values_.integer(branch.test) != 0 ? branch.taken : branch.otherwise);
  parts_.push_back(std::move(flow));
}

void ControlFlowBuilder::add(const plan::Assert& check) {
  close_launches();
  ControlFlow flow =
      ControlFlow::decided_by(ControlFlow::Kind::kAssert, {values_[check.condition]}, {}, check.location);
  flow.fault = check.location + ": " + check.message;
  parts_.push_back(std::move(flow));
}

}  // namespace kernelc::runtime
