// What a compiled loop does for one group of 8 places: a straight line of instructions on 256-bit values, each of
// which is written once and has no register yet.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/fusion/jit/instructions.hpp"

namespace kernelc::cpu::jit {

inline constexpr int64_t kGroup = 8;
inline constexpr int64_t kVectorBytes = 32;

using Node = int;
inline constexpr Node kNoNode = -1;

// What a stream is for.
struct StreamUse {
  enum Kind {
    kLoaded,   // with a step of 0 it is one element, which the loop repeats
    kTable,    // with a step of 0 it is as many elements as one iteration takes
    kStored,   // it is contiguous
    kCounted,  // its address is an integer
  };

  Kind kind;
  int bytes;  // of an element
};

// Where a group's elements lie.
struct Location {
  enum Kind {
    kStream,
    kBuffer,  // 0 takes the result of a call, and 1 to 3 hold its operands
    kFixed,   // the same for every group, `number` bytes from the start of the frame
  };

  Kind kind = kFixed;
  int64_t number = 0;
  int bytes = 0;  // of an element
};

class Graph {
 public:
  enum class Kind { kConstant, kCompute, kLoad, kCount, kStore, kCallMap, kCallConvert };

  struct Instruction {
    Kind kind;
    Encoding encoding{};
    std::array<Node, 3> operands{kNoNode, kNoNode, kNoNode};
    uint64_t bits = 0;  // of each 64-bit lane of a constant, or a function's address
    Location location{};
    int offset = 0;             // in bytes, within the group
    bool is_invariant = false;  // the same for every group

    bool has_value() const { return kind < Kind::kStore; }
  };

  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<StreamUse>& streams() const { return streams_; }
  // For each instruction, whether a store or a call depends on it.
  std::vector<bool> needed() const;

  int add_stream(StreamUse use);

  Node constant_64(uint64_t bits);
  Node constant_32(uint32_t bits) { return constant_64(uint64_t{bits} << 32 | bits); }
  std::optional<uint64_t> bits_if_constant(Node node) const;

  Node operator()(const Encoding& encoding, Node a, Node b = kNoNode, Node c = kNoNode);
  // Each lane of the mask is all ones or all zeros.
  Node blend(Node mask, Node if_set, Node if_clear);

  Node load(const Encoding& encoding, const Location& from, int offset = 0);
  // In each 64-bit lane, the address that a stream has at the start of the iteration.
  Node count(int stream);
  void store(const Encoding& encoding, const Location& to, Node value, int offset = 0);
  // From buffers to buffer 0.
  void call(Kind kind, uint64_t function) { add({.kind = kind, .bits = function}); }

 private:
  Node add(const Instruction& instruction);

  std::vector<Instruction> instructions_;
  std::vector<StreamUse> streams_;
  std::vector<Node> constants_;
};

}  // namespace kernelc::cpu::jit
