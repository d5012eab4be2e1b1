// The elementary functions of floats, as instructions of a graph.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/cpu/fusion/jit/graph.hpp"

namespace kernelc::cpu::jit {

// Nothing unless simd/elementary.hpp has that function.
std::optional<Node> trace_function(Graph& graph, backends::Opcode opcode, Node x);

}  // namespace kernelc::cpu::jit
