// Builds the graph of a loop from what the interpreter would load, call and store.
#pragma once

#include "backends/cpu/fusion/jit/compiled_loop.hpp"
#include "backends/cpu/fusion/jit/lanes.hpp"

namespace kernelc::cpu::jit {

class LoopBuilder {
 public:
  using Value = int;

  // Streams are numbered in the order in which they are added.
  int stream_count() const { return static_cast<int>(graph_.streams().size()); }

  // In these two, `type` is that of a run.
  Value constant(uint64_t bits, kc_element type);
  // From a run that starts that many bytes from the frame, and whose first group is filled.
  Value uniform(int64_t offset, kc_element type);
  // It adds a stream. If the type is narrow, `widen` is its conversion.
  Value load(kc_element type, Convert widen = nullptr);
  // It adds two streams, and is the address of the first plus the i64 element of the second.
  Value index();

  Value apply(Map map, const MapMeaning& meaning, const std::array<Value, 3>& operands);

  // It adds a stream. Stores come last, and all loads of an iteration come before them.
  void store(Value value, kc_element type, Convert narrow = nullptr);

  CompiledLoop compile() const { return CompiledLoop::of(graph_); }

 private:
  // A load waits for its first use, so that it holds no register until then.
  struct Entry {
    std::optional<Lanes> lanes;
    int stream = 0;
    kc_element type = KC_ELEMENT_NONE;  // none for an index
    Convert widen = nullptr;
  };

  Value add(const Entry& entry);
  Lanes lanes_of(Value value);
  Lanes read(const Location& from, kc_element type);
  Lanes read_narrow(const Location& from, kc_element type, Convert widen);
  Lanes read_index(int stream);
  void write(const Location& to, const Lanes& lanes);
  Lanes converted(Convert convert, const Lanes& lanes, kc_element to);

  Graph graph_;
  std::vector<Entry> entries_;
};

}  // namespace kernelc::cpu::jit
