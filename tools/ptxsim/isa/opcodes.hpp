// The table from opcodes to their decoders. Each file of this folder lists its own.
#pragma once

#include "tools/ptxsim/decode/decoder.hpp"

namespace kernelc::ptxsim {

using Decode = void (*)(Decoder& decoder);
using Opcodes = std::vector<std::pair<std::string_view, Decode>>;

Opcodes integer_opcodes();
Opcodes bit_opcodes();
Opcodes float_opcodes();  // Take precedence when a statement has a float type.
Opcodes compare_opcodes();
Opcodes convert_opcodes();
Opcodes memory_opcodes();
Opcodes atomic_opcodes();
Opcodes warp_opcodes();
Opcodes barrier_opcodes();
Opcodes copy_opcodes();
Opcodes mma_opcodes();
Opcodes mbarrier_opcodes();
Opcodes cluster_opcodes();
Opcodes wgmma_opcodes();
Opcodes tcgen05_opcodes();

// Forms that share an opcode with those of another file.
void decode_bulk_copy(Decoder& decoder);
void decode_cluster_barrier(Decoder& decoder);
void decode_tcgen05_allocation(Decoder& decoder);
void decode_tcgen05_mma(Decoder& decoder);
void decode_tcgen05_copy(Decoder& decoder);

// Null if the opcode is unknown.
Decode find_opcode(const Statement& statement);

// Flags the instructions that name a register of some wgmma, and checks one such before it runs.
void mark_wgmma_registers(Program& program);
void check_wgmma_registers(Warp& warp, LaneMask lanes);

// Drops the modifiers and the operand that only steer caches.
void take_cache_hints(Decoder& decoder);

}  // namespace kernelc::ptxsim
