#include "backends/cpu/fusion/jit/loop_builder.hpp"

#include <bit>
#include <cmath>

namespace kernelc::cpu::jit {
namespace {

using namespace x86;
using backends::bytes_of;

Location buffer(int number, int bytes) { return {Location::kBuffer, number, bytes}; }

}  // namespace

LoopBuilder::Value LoopBuilder::add(const Entry& entry) {
  entries_.push_back(entry);
  return static_cast<Value>(entries_.size()) - 1;
}

LoopBuilder::Value LoopBuilder::constant(uint64_t bits, kc_element type) {
  const int bytes = bytes_of(type);
  if (type == KC_ELEMENT_I1) return add({mask_of(graph_, graph_.constant_32(bits != 0 ? UINT32_MAX : 0))});
  if (bytes == 8) return add({Lanes{.bytes = 8, .halves = {graph_.constant_64(bits), graph_.constant_64(bits)}}});
  const auto word = static_cast<uint32_t>(bits & ((uint64_t{1} << 8 * bytes) - 1));
  return add({Lanes{.bytes = bytes,
                    .node = graph_.constant_32(word),
                    .has_short_nans = !std::isnan(std::bit_cast<float>(word))}});
}

LoopBuilder::Value LoopBuilder::uniform(int64_t offset, kc_element type) {
  Lanes lanes = read({Location::kFixed, offset, bytes_of(type)}, type);
  if (!lanes.is_mask) lanes.halves[1] = lanes.halves[0];
  return add({lanes});
}

LoopBuilder::Value LoopBuilder::load(kc_element type, Convert widen) {
  return add({std::nullopt, graph_.add_stream({StreamUse::kLoaded, bytes_of(type)}), type, widen});
}

LoopBuilder::Value LoopBuilder::index() {
  const int stream = graph_.add_stream({StreamUse::kCounted, 0});
  graph_.add_stream({StreamUse::kTable, sizeof(int64_t)});
  return add({std::nullopt, stream});
}

Lanes LoopBuilder::read(const Location& from, kc_element type) {
  if (from.bytes == 8)
    return {.bytes = 8, .halves = {graph_.load(vmovups, from), graph_.load(vmovups, from, kVectorBytes)}};
  const Node node = graph_.load(from.bytes == 4 ? vmovups : from.bytes == 2 ? vpmovzxwd : vpmovzxbd, from);
  if (type == KC_ELEMENT_I1) return mask_of(graph_, graph_(vpcmpgt.of_32, node, graph_.constant_32(0)));
  return {.bytes = from.bytes, .node = node};
}

Lanes LoopBuilder::read_narrow(const Location& from, kc_element type, Convert widen) {
  if (type == KC_ELEMENT_F16) return {.node = graph_.load(vcvtph2ps, from)};
  const Lanes bits = read(from, type);
  if (type == KC_ELEMENT_BF16) return {.node = graph_(vpsll.of_32.with(16), bits.node), .has_short_nans = true};
  return converted(widen, bits, KC_ELEMENT_F32);
}

Lanes LoopBuilder::read_index(int stream) {
  const Node first = graph_.count(stream);
  Lanes lanes = read({Location::kStream, stream + 1, sizeof(int64_t)}, KC_ELEMENT_I64);
  for (Node& half : lanes.halves) half = graph_(vpadd.of_64, half, first);
  return lanes;
}

Lanes LoopBuilder::lanes_of(Value value) {
  Entry& entry = entries_[value];
  if (entry.lanes) return *entry.lanes;
  if (entry.type == KC_ELEMENT_NONE) return entry.lanes.emplace(read_index(entry.stream));
  const Location from{Location::kStream, entry.stream, bytes_of(entry.type)};
  return entry.lanes.emplace(backends::is_narrow(entry.type) ? read_narrow(from, entry.type, entry.widen)
                                                             : read(from, entry.type));
}

void LoopBuilder::write(const Location& to, const Lanes& lanes) {
  if (lanes.bytes == 8) {
    graph_.store(vmovups_out, to, lanes.halves[0]);
    return graph_.store(vmovups_out, to, lanes.halves[1], kVectorBytes);
  }
  if (lanes.bytes == 4) return graph_.store(vmovups_out, to, lanes.node);
  const Node shorts = packed(graph_, lanes.is_mask ? graph_(vpsrl.of_32.with(31), lanes.node) : lanes.node);
  if (lanes.bytes == 2) return graph_.store(vmovups_out.on_128(), to, shorts);
  graph_.store(vmovq_out, to, graph_(vpackuswb, shorts, shorts));
}

Lanes LoopBuilder::converted(Convert convert, const Lanes& lanes, kc_element to) {
  write(buffer(1, lanes.bytes), lanes);
  graph_.call(Graph::Kind::kCallConvert, reinterpret_cast<uintptr_t>(convert));
  return read(buffer(0, bytes_of(to)), to);
}

LoopBuilder::Value LoopBuilder::apply(Map map, const MapMeaning& meaning, const std::array<Value, 3>& operands) {
  const std::array lanes{lanes_of(operands[0]), lanes_of(operands[1]), lanes_of(operands[2])};
  if (const std::optional<Lanes> result = lower(graph_, meaning, lanes)) return add({result});
  for (int i = 0; i < meaning.operand_count; ++i) write(buffer(i + 1, lanes[i].bytes), lanes[i]);
  graph_.call(Graph::Kind::kCallMap, reinterpret_cast<uintptr_t>(map));
  const kc_element type = backends::working_type(meaning.type);
  return add({read(buffer(0, bytes_of(type)), type)});
}

void LoopBuilder::store(Value value, kc_element type, Convert narrow) {
  for (Value each = 0; each < std::ssize(entries_); ++each) lanes_of(each);
  const Location to{Location::kStream, graph_.add_stream({StreamUse::kStored, bytes_of(type)}), bytes_of(type)};
  const Lanes lanes = lanes_of(value);
  if (narrow == nullptr) return write(to, lanes);
  if (type == KC_ELEMENT_F16) return graph_.store(vcvtps2ph, to, lanes.node);
  if (type != KC_ELEMENT_BF16) return write(to, converted(narrow, lanes, type));
  write(to, {.bytes = 2, .node = graph_(vpsrl.of_32.with(16), nearest_bf16(graph_, lanes))});
}

}  // namespace kernelc::cpu::jit
