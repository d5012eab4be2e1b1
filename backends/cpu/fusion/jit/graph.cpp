#include "backends/cpu/fusion/jit/graph.hpp"

#include <algorithm>

namespace kernelc::cpu::jit {

Node Graph::add(const Instruction& instruction) {
  instructions_.push_back(instruction);
  return static_cast<Node>(instructions_.size()) - 1;
}

int Graph::add_stream(StreamUse use) {
  streams_.push_back(use);
  return static_cast<int>(streams_.size()) - 1;
}

std::vector<bool> Graph::needed() const {
  std::vector<bool> is_needed(instructions_.size());
  for (size_t i = instructions_.size(); i-- > 0;) {
    is_needed[i] = is_needed[i] || !instructions_[i].has_value();
    for (const Node operand : instructions_[i].operands) {
      if (is_needed[i] && operand != kNoNode) is_needed[operand] = true;
    }
  }
  return is_needed;
}

Node Graph::constant_64(uint64_t bits) {
  const auto found = std::ranges::find(constants_, bits, [&](Node node) { return instructions_[node].bits; });
  if (found != constants_.end()) return *found;
  return constants_.emplace_back(add({.kind = Kind::kConstant, .bits = bits, .is_invariant = true}));
}

std::optional<uint64_t> Graph::bits_if_constant(Node node) const {
  if (instructions_[node].kind != Kind::kConstant) return std::nullopt;
  return instructions_[node].bits;
}

Node Graph::operator()(const Encoding& encoding, Node a, Node b, Node c) {
  const std::array operands{a, b, c};
  const bool is_invariant =
      std::ranges::all_of(operands, [&](Node node) { return node == kNoNode || instructions_[node].is_invariant; });
  return add({.kind = Kind::kCompute, .encoding = encoding, .operands = operands, .is_invariant = is_invariant});
}

Node Graph::blend(Node mask, Node if_set, Node if_clear) {
  if (bits_if_constant(if_set) == 0) return (*this)(x86::vpandn, mask, if_clear);
  if (bits_if_constant(if_clear) == 0) return (*this)(x86::vpand, mask, if_set);
  return (*this)(x86::vblendvps, if_clear, if_set, mask);
}

Node Graph::load(const Encoding& encoding, const Location& from, int offset) {
  return add({.kind = Kind::kLoad,
              .encoding = encoding,
              .location = from,
              .offset = offset,
              .is_invariant = from.kind == Location::kFixed});
}

Node Graph::count(int stream) { return add({.kind = Kind::kCount, .location = {Location::kStream, stream}}); }

void Graph::store(const Encoding& encoding, const Location& to, Node value, int offset) {
  add({.kind = Kind::kStore,
       .encoding = encoding,
       .operands = {value, kNoNode, kNoNode},
       .location = to,
       .offset = offset});
}

}  // namespace kernelc::cpu::jit
