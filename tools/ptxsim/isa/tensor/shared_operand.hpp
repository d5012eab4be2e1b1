// Matrices in shared memory, as the descriptors of wgmma and tcgen05 describe them.
#pragma once

#include "tools/ptxsim/execute/block.hpp"
#include "tools/ptxsim/isa/tensor/tensor_core.hpp"

namespace kernelc::ptxsim {

// One asynchronous operation's view of shared memory.
struct OperandReader {
  Block& block;  // Whose memory it is.
  const Warp& warp;
  int lane;
  TensorUnit unit;
  Access access;
  const Clock& known;

  // Reads `chunks` times 16 bytes of k for each row into words[rows][4 * chunks].
  void read_k_major(uint64_t descriptor, int rows, int chunks, uint32_t* words) const;
  // Each fills one operand of a MatrixProduct. B may be some columns of one that has `pitch` in all.
  void read_a(uint64_t descriptor, bool transposed, Type type, int rows, uint32_t* words) const;
  void read_b(uint64_t descriptor, bool transposed, Type type, int columns, uint32_t* words, int pitch) const;
};

// Flips the sign of every float in the words.
void negate_floats(Type type, uint32_t* words, int count);

}  // namespace kernelc::ptxsim
