#include "runtime/flow_builder.hpp"

#include <algorithm>

#include "runtime/error.hpp"
#include "runtime/layout.hpp"

namespace kernelc::runtime {
namespace {

// Each takes about a kilobyte of the host's memory.
constexpr int64_t kMostUnrolledLaunches = 1'000'000;

}  // namespace

void FlowBuilder::close_launches() {
  Flow flow = Flow::launches(std::exchange(placed_, launches_.size()), launches_.size());
  const auto own = std::span(launches_).subspan(std::min(flow.first, flow.end));
  if (const auto waiting = std::ranges::find(own, true, &ScheduledLaunch::is_handed_over); waiting != own.end())
    flow.waits_at = waiting->step->location + ": this op runs on the cpu plugin";
  parts_.push_back(std::move(flow));
}

Flow FlowBuilder::flow_of(const plan::Steps& steps) {
  close_launches();
  std::vector<Flow> outer = std::exchange(parts_, {});
  schedule_(steps);
  close_launches();
  return Flow::sequence(std::exchange(parts_, std::move(outer)));
}

void FlowBuilder::swap_carried(const plan::Loop& loop) {
  for (const plan::Loop::Carried& carried : loop.carried)
    std::swap(values_[carried.current], values_[carried.next]);
}

Flow FlowBuilder::iterate(const plan::Loop& loop) {
  Flow flow = flow_of(loop.steps);
  swap_carried(loop);
  ++values_.iterations().back().number;
  return flow;
}

Flow FlowBuilder::settle(const plan::Loop& loop) {
  std::vector<Flow> copies;
  copies.reserve(loop.carried.size());
  for (const plan::Loop::Carried& carried : loop.carried) copies.push_back(flow_of(carried.settle));
  return Flow::sequence(std::move(copies));
}

Flow FlowBuilder::counted(const plan::Loop& loop, int64_t count) {
  std::vector<Flow> parts;
  const auto is_unrolled = [&] { return values_.iterations().back().was_read; };
  while (std::ssize(parts) < count && (parts.size() < 2 || is_unrolled())) {
    parts.push_back(iterate(loop));
    if (std::max(std::ssize(launches_), std::ssize(parts)) > kMostUnrolledLaunches) {
      fail(
          KC_ERROR_UNSUPPORTED,
          "{}: this loop uses its index, so each of its {} iterations is planned apart, and they take more than {} "
          "launches; split it over several calls",
          loop.location, count, kMostUnrolledLaunches);
    }
  }
  if (parts.size() % 2 != 0) swap_carried(loop);
  if (std::ssize(parts) < count) {
    parts = {Flow::repeat(count / 2, Flow::sequence(parts)), Flow::repeat(count % 2, parts[0])};
  }
  if (count % 2 != 0) parts.push_back(settle(loop));
  return Flow::sequence(std::move(parts));
}

Flow FlowBuilder::conditional(const plan::Loop& loop) {
  std::vector<Placed> conditions;
  std::vector<Flow> parts;
  for (int turn = 0; turn < 2; ++turn) {
    conditions.push_back(values_[*loop.condition]);
    parts.push_back(iterate(loop));
  }
  parts.push_back(settle(loop));
  return Flow::decided_by(Flow::Kind::kWhile, std::move(conditions), std::move(parts), loop.location);
}

void FlowBuilder::add(const plan::Loop& loop) {
  for (const plan::Loop::Carried& carried : loop.carried) {
    if (!std::ranges::equal(shape_of(values_[carried.current].operand), shape_of(values_[carried.next].operand)))
      values_.refuse_plan("carries tensors of two shapes");
  }
  const int64_t count = std::max<int64_t>(values_.integer(loop.count), 0);
  values_.iterations().emplace_back();
  Flow flow = loop.condition ? conditional(loop) : counted(loop, count);
  values_.iterations().pop_back();
  parts_.push_back(std::move(flow));
}

void FlowBuilder::add(const plan::Branch& branch) {
  Flow flow = branch.condition
                  ? Flow::decided_by(Flow::Kind::kBranch, {values_[*branch.condition]},
                                     {flow_of(branch.taken), flow_of(branch.otherwise)}, branch.location)
                  : flow_of(values_.real(branch.test) != 0 ? branch.taken : branch.otherwise);
  parts_.push_back(std::move(flow));
}

}  // namespace kernelc::runtime
