// cp.async.bulk: the TMA unit's copies between global and shared memory, of a range, of a tensor's box, or
// of an im2col column: the pixel at one tap of each of a run of windows.
#include <cstring>

#include "tools/ptxsim/device/tensor_map.hpp"
#include "tools/ptxsim/execute/cluster.hpp"
#include "tools/ptxsim/isa/mbarrier.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr uint32_t kBoxAlignment = 128;
constexpr uint16_t kFillingNan = 0x7ff7;

struct BulkCopy {
  bool loads;
  Address shared, global, mbarrier;  // `global` is the tensor map's address, if there are coordinates.
  std::vector<Slot> coordinates;
  std::vector<Slot> offsets;  // Of the tap, in im2col mode.
  Slot size;
  Slot receivers;  // Of a multicast, as a mask of ranks.
  bool by_pair;    // The mbarrier may be in the receiver's peer.
};

// One thread's copy, cut into chunks that have been checked, for one block's shared memory.
class CopyPlan {
 public:
  CopyPlan(Warp& warp, int lane, const BulkCopy& copy, Block& block, Stream& stream, Stream* writes = nullptr)
      : warp_(warp),
        block_(block),
        lane_(lane),
        copy_(copy),
        access_(warp.block().issue(stream, warp, Access::kAsyncProxy | (copy.loads ? Access::kWrite : 0))),
        global_(warp, writes != nullptr ? block.issue(*writes, warp, Access::kWrite) : as_read(access_)) {
    warp.tick();
    block.note_visit(warp, access_);
    if (copy.coordinates.empty()) {
      add_range();
    } else {
      add_box(read_map());
    }
    global_.finish();
  }

  std::vector<Chunk> chunks;
  uint16_t filling = 0;

  void count() const {
    ptxsim_counters& counters = block_.counters;
    (copy_.loads ? counters.global_load_bytes : counters.global_store_bytes) += bytes_;
    (copy_.loads ? counters.global_load_sectors : counters.global_store_sectors) += sectors_;
  }

 private:
  static Access as_read(Access access) {
    access.flags = Access::kRead;
    return access;
  }

  void add(uint32_t shared, uint64_t global, uint32_t size) {
    chunks.push_back({block_.shared(warp_, lane_, shared, kChunkBytes),
                      size == 0 ? nullptr : resolve_global(warp_, lane_, global, size), size});
    block_.record_shared(warp_, lane_, shared, kChunkBytes, access_, warp_.clock);
    if (size == 0) return;
    global_.add(lane_, global, size);
    bytes_ += size;
    sectors_ += std::exchange(sector_, global / 32) != global / 32;
  }

  uint32_t shared_start(uint32_t alignment) const {
    return copy_.loads ? cluster_address(warp_, copy_.shared, lane_, alignment).offset
                       : shared_address(warp_, copy_.shared, lane_, alignment);
  }

  void add_range() {
    const uint32_t shared = shared_start(kChunkBytes);
    const uint64_t global = warp_.get(copy_.global.base, lane_) + copy_.global.offset;
    const uint32_t size = warp_.row(copy_.size)[lane_];
    check_alignment(warp_, lane_, global, kChunkBytes);
    if (size % kChunkBytes != 0)
      warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, "a bulk copy's size must be a multiple of 16");
    for (uint32_t offset = 0; offset < size; offset += kChunkBytes)
      add(shared + offset, global + offset, kChunkBytes);
  }

  TensorMap read_map() {
    const uint64_t address = warp_.get(copy_.global.base, lane_) + copy_.global.offset;
    if (in_window(address, kSharedWindow) || in_window(address, kLocalWindow)) {
      warp_.fail(CUDA_ERROR_INVALID_ADDRESS_SPACE, lane_,
                 "a tensor map must be in global or constant memory, or a __grid_constant__ parameter");
    }
    TensorMap map;
    for (size_t offset = 0; offset < sizeof map; offset += TensorMap::kAlignment) {
      const Address part{copy_.global.base, copy_.global.space, copy_.global.offset + offset};
      std::memcpy(reinterpret_cast<std::byte*>(&map) + offset,
                  resolve(warp_, part, lane_bit(lane_), TensorMap::kAlignment, false).host[lane_],
                  std::min<size_t>(TensorMap::kAlignment, sizeof map - offset));
    }
    if (map.signature != TensorMap::kSignature || map.rank != copy_.coordinates.size()) {
      warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_,
                 fmt::format("this is not a tensor map of rank {}", copy_.coordinates.size()));
    }
    if (map.is_im2col == copy_.offsets.empty())
      warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, "the tensor map and the copy differ in their mode");
    return map;
  }

  int64_t coordinate(size_t axis) const { return warp_.row<int32_t>(copy_.coordinates[axis])[lane_]; }

  // Where a row of the box starts in global memory, unless it is outside the tensor.
  std::optional<uint64_t> row_address(const TensorMap& map, uint64_t row) const {
    uint64_t address = map.address;
    for (size_t axis = 1; axis < map.rank; row /= map.box[axis++]) {
      const uint64_t index = coordinate(axis) + row % map.box[axis] * map.steps[axis];
      if (index >= map.sizes[axis]) return std::nullopt;
      address += index * map.strides[axis];
    }
    return address;
  }

  // The same for a column. The windows go through the bounding box, the first axis fastest, and then on to the
  // next image. They are counted on from the first, which starts at the coordinates.
  std::optional<uint64_t> pixel_address(const TensorMap& map, uint64_t window) const {
    uint64_t address = map.address;
    bool is_inside = true;
    for (size_t axis = 1; axis < map.rank; ++axis) {
      uint64_t index = coordinate(axis) + window;
      if (axis + 1 < map.rank) {
        const int64_t first = map.first_start(axis);
        const uint64_t starts = (map.last_start(axis) - first) / map.steps[axis] + 1;
        window += (coordinate(axis) - first) / map.steps[axis];
        index = first + window % starts * map.steps[axis] + offset(axis);
        window /= starts;
      }
      is_inside &= index < map.sizes[axis];
      address += index * map.strides[axis];
    }
    return is_inside ? std::optional(address) : std::nullopt;
  }

  uint64_t offset(size_t axis) const { return static_cast<uint16_t>(warp_.row(copy_.offsets[axis - 1])[lane_]); }

  void check_first_window(const TensorMap& map) const {
    for (size_t axis = 1; axis + 1 < map.rank; ++axis) {
      if (coordinate(axis) < map.first_start(axis) || coordinate(axis) > map.last_start(axis))
        warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, "a column must start within the bounding box");
      // The manual doesn't say where the next row would then start.
      if ((coordinate(axis) - map.first_start(axis)) % map.steps[axis] != 0)
        warp_.fail(CUDA_ERROR_NOT_SUPPORTED, lane_, "a column that starts between two steps is not simulated");
      if (offset(axis) >> map.corner_bits() != 0)
        warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, "an im2col offset must fit 16, 8 or 5 bits");
    }
  }

  void add_box(const TensorMap& map) {
    uint32_t shared = shared_start(kBoxAlignment);
    const int64_t first = coordinate(0) * static_cast<int64_t>(map.strides[0]);
    const int64_t last = first + static_cast<int64_t>(map.box[0] * map.strides[0]);
    const auto tensor_row_bytes = static_cast<int64_t>(map.sizes[0] * map.strides[0]);
    if (first % kChunkBytes != 0)
      warp_.fail(CUDA_ERROR_MISALIGNED_ADDRESS, lane_, "misaligned: a box must start at a multiple of 16 bytes");
    uint64_t rows = 1;
    for (size_t axis = 0; axis < map.rank; ++axis) {
      if (!copy_.loads && coordinate(axis) < 0)
        warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, "a stored box cannot start before the tensor");
      if (axis > 0) rows *= map.box[axis];
    }
    if (map.is_im2col) {
      check_first_window(map);
      rows = map.box[1];
    }
    filling = map.fills_with_nan ? kFillingNan : 0;
    for (uint64_t row = 0; row < rows; ++row) {
      const std::optional<uint64_t> global = map.is_im2col ? pixel_address(map, row) : row_address(map, row);
      for (int64_t at = first; at < last; at += kChunkBytes, shared += kChunkBytes) {
        const int64_t inside = global && at >= 0 ? std::clamp<int64_t>(tensor_row_bytes - at, 0, kChunkBytes) : 0;
        add(swizzled(shared, map.swizzle_bytes), global.value_or(0) + at, inside);
      }
    }
  }

  Warp& warp_;
  Block& block_;
  int lane_;
  const BulkCopy& copy_;
  Access access_;
  GlobalAccess global_;
  uint64_t sector_ = 0;
  uint64_t sectors_ = 0;
  uint64_t bytes_ = 0;
};

void fill_shared(const std::vector<Chunk>& chunks, uint16_t filling) {
  for (const Chunk& chunk : chunks) {
    if (chunk.size == kChunkBytes) {
      std::memcpy(chunk.shared, chunk.global, kChunkBytes);
    } else {
      std::fill_n(reinterpret_cast<uint16_t*>(chunk.shared), kChunkBytes / 2, filling);
      std::copy_n(chunk.global, chunk.size, chunk.shared);
    }
  }
}

void load_into(uint32_t receiver, ClusterAddress mbarrier, Warp& warp, int lane, const BulkCopy& copy,
               bool counts) {
  Cluster& cluster = warp.block().cluster();
  Block& block = cluster.reach(warp, lane, mbarrier.rank);
  Mbarrier& barrier = find_mbarrier(warp, block, mbarrier.offset, lane);
  CopyPlan plan(warp, lane, copy, cluster.reach(warp, lane, receiver), barrier.copies);
  if (counts) plan.count();
  block.complete_eventually(
      [&block, &barrier, chunks = std::move(plan.chunks), filling = plan.filling, stream = barrier.copies] {
        fill_shared(chunks, filling);
        barrier.arriving[stream.agent] = stream.issued;
        expect_bytes(block, barrier, -static_cast<int64_t>(chunks.size() * kChunkBytes), stream.last_pc);
      });
}

// A multicast reads global memory once, and uses the same offsets in each receiver. With cta_group::2, it signals
// that block of each receiver's pair which has the parity of the given mbarrier's.
void load(Warp& warp, int lane, const BulkCopy& copy) {
  const ClusterAddress mbarrier = cluster_address(warp, copy.mbarrier, lane, sizeof(uint64_t));
  const auto signalled = [&](uint32_t receiver) {
    return ClusterAddress{copy.by_pair ? (receiver & ~1U) | (mbarrier.rank & 1) : receiver, mbarrier.offset};
  };
  if (copy.receivers.present()) {
    const uint16_t ranks = warp.row(copy.receivers)[lane];
    for_lanes(ranks,
              [&](int rank) { load_into(rank, signalled(rank), warp, lane, copy, rank == first_lane(ranks)); });
    return;
  }
  const uint32_t receiver = cluster_address(warp, copy.shared, lane, kChunkBytes).rank;
  if (signalled(receiver).rank != mbarrier.rank) {
    warp.fail(
        CUDA_ERROR_ILLEGAL_ADDRESS, lane,
        "a bulk copy's mbarrier must be in the block that it writes or, with cta_group::2, in that block's peer");
  }
  load_into(receiver, mbarrier, warp, lane, copy, true);
}

BulkStores& stores_of(Warp& warp, int lane) { return warp.block().async.stores[warp.index() * kLanes + lane]; }

void finish_stores(BulkStores& stores, uint32_t up_to) {
  for (; stores.unfinished.size() > stores.stream.issued - up_to; stores.unfinished.pop_front()) {
    for (const Chunk& chunk : stores.unfinished.front()) std::copy_n(chunk.shared, chunk.size, chunk.global);
  }
}

void store(Warp& warp, int lane, const BulkCopy& copy) {
  BulkStores& stores = stores_of(warp, lane);
  CopyPlan plan(warp, lane, copy, warp.block(), stores.stream, &stores.writes);
  plan.count();
  stores.unfinished.push_back(std::move(plan.chunks));
  if (warp.block().completes_early()) finish_stores(stores, stores.stream.issued);
}

LaneMask run_copy(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& copy = instruction.detail<BulkCopy>();
  for_lanes(lanes, [&](int lane) { (copy.loads ? load : store)(warp, lane, copy); });
  return 0;
}

// Calls the visitor for the lanes that have ever stored; the others' groups are all empty.
template <class Visit>
void for_storing_lanes(Warp& warp, LaneMask lanes, Visit visit) {
  for_lanes(lanes, [&](int lane) {
    if (warp.block().async.stores.contains(warp.index() * kLanes + lane)) visit(stores_of(warp, lane));
  });
}

LaneMask run_commit_stores(Warp& warp, const Instruction&, LaneMask lanes) {
  for_storing_lanes(warp, lanes, [](BulkStores& stores) {
    for (CommitGroups* groups : {&stores.groups, &stores.written}) groups->ends.push_back(stores.stream.issued);
  });
  return 0;
}

// Inputs: the groups that may stay pending, and whether only the reads of the others are waited for.
LaneMask run_wait_for_stores(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_storing_lanes(warp, lanes, [&](BulkStores& stores) {
    stores.groups.wait(warp.row(instruction.inputs[0])[0]);
    finish_stores(stores, stores.groups.finished);
    warp.clock[stores.stream.agent] = stores.groups.finished;
    if (warp.row(instruction.inputs[1])[0] != 0) return;
    stores.written.wait(warp.row(instruction.inputs[0])[0]);
    warp.clock[stores.writes.agent] = stores.written.finished;
  });
  return 0;
}

void take_global_operand(Decoder& d, size_t index, BulkCopy& copy) {
  if (!d.take("tensor")) {
    copy.global = d.address(index, Space::kGlobal);
    copy.size = d.source(index == 0 && !copy.loads ? 2 : index + 1, Type::kU32);
    return;
  }
  d.take("tile");
  const size_t rank = 1 + d.choose({"1d", "2d", "3d", "4d", "5d"});
  copy.global = d.address(index, Space::kGeneric);
  const std::vector<Operand>& parts = d.operand(index).items;
  if (parts.size() != 2 || parts[1].items.size() != rank) d.refuse("the coordinates do not match the rank");
  for (const Operand& coordinate : parts[1].items) copy.coordinates.push_back(d.source(coordinate, Type::kS32));
  if (!copy.loads || !d.take("im2col")) return;
  // A load has its mbarrier between the two.
  const std::vector<Operand>& offsets = d.operand(index == 0 ? 1 : 3).items;
  if (rank < 3 || offsets.size() != rank - 2) d.refuse("the im2col offsets do not match the rank");
  for (const Operand& offset : offsets) copy.offsets.push_back(d.source(offset, Type::kU16));
}

void decode_transfer(Decoder& d) {
  take_cache_hints(d);
  d.count_as(PTXSIM_MEMORY);
  const bool prefetches = d.take("prefetch");
  const Space to = prefetches && d.take("L2") ? Space::kShared : d.take_space();
  BulkCopy copy{.loads = to == Space::kShared};
  if (d.take_space() != (copy.loads ? Space::kGlobal : Space::kShared))
    d.refuse("this direction of bulk copy is not simulated");
  take_global_operand(d, copy.loads && !prefetches ? 1 : 0, copy);
  if (prefetches) return;
  d.expect(copy.loads ? "mbarrier::complete_tx::bytes" : "bulk_group");
  const int group = copy.loads && !copy.coordinates.empty() ? d.take_any({"cta_group::1", "cta_group::2"}) : -1;
  if (group >= 0 && !d.target().has_family(100)) d.refuse("cta_group needs the target sm_100a, sm_100f or sm_103a");
  copy.by_pair = group == 1;
  copy.shared = d.address(copy.loads ? 0 : 1, Space::kShared);
  if (copy.loads) copy.mbarrier = d.address(copy.coordinates.empty() ? 3 : 2, Space::kShared);
  if (copy.loads && d.take("multicast::cluster")) copy.receivers = d.source(d.operand_count() - 1, Type::kB16);
  d.emit(run_copy).details = copy;
}

}  // namespace

void decode_bulk_copy(Decoder& d) {
  d.require_sm(90);
  if (d.take("commit_group")) {
    d.emit(run_commit_stores);
  } else if (d.take("wait_group")) {
    d.emit(run_wait_for_stores, {}, {d.constant(d.literal(0)), d.constant(d.take("read"))});
  } else {
    decode_transfer(d);
  }
}

}  // namespace kernelc::ptxsim
