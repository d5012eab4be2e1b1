// Bounds and races in tensor memory. A cell of its history is one column of one quarter.
#include "tools/ptxsim/isa/tensor/tensor_memory.hpp"

namespace kernelc::ptxsim {

std::vector<Block*> cta_group_of(const Warp& warp) {
  Block& own = warp.block();
  if (own.program().cta_group != 2) return {&own};
  std::deque<Block>& blocks = own.cluster().blocks();
  return {&blocks[own.rank() & ~1U], &blocks[own.rank() | 1]};
}

uint32_t* TensorAccess::touch(TensorAddress corner, uint32_t rows, uint32_t columns, bool writes) const {
  constexpr uint32_t kRowsPerByte = kQuarterRows / AccessHistory::kCellBytes;
  TensorMemory& memory = block.async.tensor_memory;
  const bool allocated = std::ranges::any_of(memory.allocations, [&](const auto& range) {
    return corner.column >= range.first && corner.column + columns <= range.first + range.second;
  });
  if (!allocated || corner.row % 16 != 0 || corner.row + rows > TensorMemory::kRows) {
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
              fmt::format("out of bounds: {} lanes from {} and {} columns from {} are not an aligned part of "
                          "allocated tensor memory",
                          rows, corner.row, columns, corner.column));
  }
  Access stamp = access;
  stamp.flags = writes ? Access::kWrite : Access::kRead;
  for (uint32_t row = corner.row, end = 0; row < corner.row + rows; row = end) {
    end = std::min<uint32_t>(round_up(row + 1, kQuarterRows), corner.row + rows);
    for (uint32_t column = corner.column; column < corner.column + columns; ++column) {
      const uint32_t cell = row / kQuarterRows * TensorMemory::kColumns + column;
      const uint32_t address = cell * AccessHistory::kCellBytes + row % kQuarterRows / kRowsPerByte;
      if (const Access* earlier =
              block.tensor_memory_history.record(address, (end - row) / kRowsPerByte, stamp, known)) {
        block.fail_race(warp, lane, fmt::format("tensor memory at lane {}, column {}", row, column), *earlier,
                        stamp, known);
      }
    }
  }
  return &memory.words[corner.row * TensorMemory::kColumns + corner.column];
}

}  // namespace kernelc::ptxsim
