// The interpreter's loop, with divergence and reconvergence.
#include "tools/ptxsim/execute/warp.hpp"

#include <atomic>
#include <cstring>

#include "tools/ptxsim/execute/block.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {

Warp::Warp(Block& block, int index)
    : block_(block),
      program_(block.program()),
      index_(index),
      agent_(block.rank() * block.launch().block_warps() + index),
      local_(size_t{program_.local_bytes} * kLanes) {
  Row poisoned;
  std::memset(&poisoned, kPoison, sizeof poisoned);
  registers_.assign(program_.register_rows, poisoned);
  for (const Constant& constant : program_.constants) {
    const uint64_t value = constant.value + (constant.is_shared_address ? block.shared_origin() : 0);
    for (int lane = 0; lane < kLanes; ++lane) set(constant.slot, lane, value);
  }
}

void Warp::start(ThreadPlace place) {
  static_cast<WarpState&>(*this) = {};
  std::ranges::fill(local_, std::byte{kPoison});
  const uint32_t first_thread = index_ * kLanes;
  const uint32_t lanes = std::min<uint32_t>(kLanes, volume(place.block_size) - first_thread);
  live_ = kAllLanes >> (kLanes - lanes);
  paths_ = {{0, live_}};
  place.warp = index_;
  for (place.lane = 0; place.lane < lanes; ++place.lane) {
    place.thread = coordinates(first_thread + place.lane, place.block_size);
    for (const SpecialRegister& special : program_.special_registers) {
      row(special.slot)[place.lane] = special.value(place, special.axis);
    }
  }
}

void Warp::add_path(Path path) {
  if (path.lanes == 0) return;
  const auto same = std::ranges::find(paths_, path.pc, &Path::pc);
  if (same == paths_.end()) {
    paths_.push_back(path);
  } else {
    same->lanes |= path.lanes;
    same->parked &= path.parked;
  }
}

void Warp::run(uint32_t slice) {
  for (Path& path : paths_) path.parked = false;
  while (!paths_.empty()) {
    const auto next = std::ranges::min_element(
        paths_, {}, [&](const Path& path) { return std::pair(path.parked, program_.code[path.pc].rank); });
    if (next->parked) return;
    const Path path = *next;
    paths_.erase(next);
    follow(path, slice);
  }
}

void Warp::take_branch(const Instruction& branch, Path path, LaneMask taken, bool parked) {
  add_path({path.pc + 1, path.lanes & ~taken});
  if (branch.flow == Flow::kBranch) {
    add_path({branch.target, taken, parked});
    if (parked) block_.note_busy();
  } else {
    live_ &= ~taken;
    if (live_ == 0) release_into(block_.exited);
    block_.note_progress();
  }
}

// Runs one path until it splits, waits, or comes to where it could meet another.
void Warp::follow(Path path, uint32_t& slice) {
  const Instruction* const code = program_.code.data();
  uint64_t* const executed = block_.executed.data();
  uint64_t* const visits = block_.launch().visits;
  const auto note_visit = [&] {
    if (visits != nullptr && code[pc_].category != kUncounted) [[unlikely]]
      ++std::atomic_ref(visits[program_.origins[pc_].location.ptx_line]);
  };
  const bool alone = paths_.empty();
  uint32_t meeting = ~0U;
  for (const Path& other : paths_) {
    if (other.pc > path.pc) meeting = std::min(meeting, other.pc);
  }
  do {
    const Instruction& instruction = code[pc_ = path.pc];
    LaneMask lanes = path.lanes;
    if (instruction.guard.present())
      lanes &= lanes_where(instruction.guard) ^ (instruction.guard_negated ? ~0U : 0U);
    if (lanes == 0) {
      note_visit();
      ++path.pc;
    } else if (instruction.flow == Flow::kNext) {
      if (instruction.touches_wgmma_registers) check_wgmma_registers(*this, lanes);
      const LaneMask waiting = instruction.run(*this, instruction, lanes);
      executed[instruction.category] += waiting != lanes;
      if (waiting != lanes) note_visit();
      if (waiting != 0 || yielding_) {
        add_path({path.pc, waiting, true});
        add_path({path.pc + 1, path.lanes & ~waiting, std::exchange(yielding_, false)});
        return;
      }
      ++path.pc;
    } else {
      ++executed[instruction.category];
      note_visit();
      const bool loops = instruction.flow == Flow::kBranch && code[instruction.target].rank <= instruction.rank;
      if (loops && slice != 0) --slice;
      const bool expired = loops && slice == 0;
      if (instruction.flow == Flow::kExit || lanes != path.lanes || expired) {
        take_branch(instruction, path, lanes, expired);
        return;
      }
      path.pc = instruction.target;
    }
  } while (alone || (path.pc != meeting && !code[path.pc].starts_basic_block));
  add_path(path);
}

uint64_t Warp::uniform(Slot slot, LaneMask lanes) {
  const uint64_t value = get(slot, first_lane(lanes));
  for_lanes(lanes, [&](int lane) {
    if (get(slot, lane) != value) fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "an operand differs within the warp");
  });
  return value;
}

bool Warp::whole(LaneMask lanes) const {
  if (live_ != kAllLanes) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, first_lane(lanes),
         "the instruction needs all 32 lanes, and some are gone");
  }
  return lanes == kAllLanes;
}

void Warp::fail(CUresult result, int lane, const std::string& what) const {
  const Extent thread = coordinates(index_ * kLanes + lane, block_.launch().block_size);
  block_.fail(result, fmt::format("{}\n  at {}\n  in thread ({}, {}, {})", what, block_.describe(pc_), thread[0],
                                  thread[1], thread[2]));
}

std::string Warp::whereabouts() const {
  std::string text;
  for (const Path& path : paths_) {
    text += fmt::format("\n  warp {}, lanes {:#010x}: {}", index_, path.lanes,
                        block_.describe(path.pc - static_cast<uint32_t>(path.pc == pc_ + 1)));
  }
  return text;
}

}  // namespace kernelc::ptxsim
