// The plan: what the compiler hands to the runtime. Plain data, with no trace of MLIR.
#pragma once

#include <kernelc/plugin.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plan/expression.hpp"

namespace kernelc::plan {

inline constexpr int64_t kDynamic = -1;
inline constexpr int32_t kNoAxis = -1;
inline constexpr const char* kCpu = "cpu";  // the architecture and the backend of the plugin that has every op

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>>;
using Attributes = std::map<std::string, Attribute>;

struct Type {
  kc_operand_kind kind = KC_OPERAND_TENSOR;
  kc_element element = KC_ELEMENT_NONE;
  int32_t rank = 0;

  bool operator==(const Type&) const = default;
};

// What a plugin compiles: an op with its types and attributes, and no sizes.
struct Op {
  std::string name;
  Attributes attributes;
  std::vector<Type> inputs;
  std::vector<Type> outputs;
  std::optional<std::string> handover;  // for a CPU fallback: why the CPU plugin runs it in place of the plan's own
};

struct Step;
using Steps = std::vector<Step>;

// Refuses the call unless two integers are related as asked. In the message, "{left}" and "{right}" stand for them.
// It is completed with the shapes of the values shown:
// "model.ir:3:8: kc.gemm: inner sizes differ" + ": a is 128x64 (a.npy) and b is 32x128 (b.npy)".
struct Require {
  enum class Relation {
    kEqual,
    kAtMost,      // left <= right
    kEqualOrOne,  // left can be broadcast to right
    kMultipleOf,  // left is a whole multiple of right. Only 0 is one of 0
  };
  struct Shown {
    std::string role;
    ValueId value = 0;
  };
  Expression left;
  Expression right;
  std::string message;
  std::vector<Shown> shown;
  Relation relation = Relation::kEqual;
};

// Gives a value its shape and its memory: the caller's if it is a result, else part of the workspace.
// Results are allocated at a function's top level.
struct Allocate {
  ValueId value = 0;
  std::vector<Expression> shape;
  // For an opaque value: the op that makes it, whose plugin says how large it is.
  int32_t op = 0;
  int32_t output = 0;
  // For a tensor in the workspace: its axes from the slowest to the fastest. Empty for row-major.
  std::vector<int32_t> order;
  int64_t row_multiple = 1;  // the fastest axis is padded to a multiple of this many elements
};

// Returns a value's workspace. It stands in the same list of steps as the Allocate, after the last use of any view.
struct Release {
  ValueId value = 0;
};

// The same memory with other axes: axis i of `value` is axis axes[i] of `source`, or for kNoAxis a new one of
// size 1. An axis that is left out must have size 1.
struct View {
  ValueId value = 0;
  ValueId source = 0;
  std::vector<int32_t> axes;
};

// The same memory in a larger shape, by NumPy's rule.
struct Broadcast {
  ValueId value = 0;
  ValueId source = 0;
  std::vector<Expression> shape;
};

// Along each axis, `sizes` elements that are `steps` apart, starting at `offsets`. A launch may write to it.
struct Part {
  ValueId value = 0;
  ValueId source = 0;
  std::vector<Expression> offsets;
  std::vector<Expression> sizes;
  std::vector<Expression> steps;
};

// The same elements, in row-major order, under another shape. If the source's strides allow no such view, `copy`
// runs first, and its output is viewed. That is a row-major value, which is allocated either way.
struct Reshape {
  ValueId value = 0;
  ValueId source = 0;
  std::vector<Expression> shape;
  Steps copy;  // one Launch, or none where the compiler knows that the strides allow the view
};

// The real or the imaginary parts of a complex tensor or scalar, where they lie. A launch may write to it.
struct Component {
  ValueId value = 0;
  ValueId source = 0;
  bool imaginary = false;
};

struct Launch {
  int32_t op = 0;  // in Plan::ops
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Expression> parameters;
  std::string location;
  std::optional<int32_t> counters;  // the launches of one source op share a set
  std::string fp64;                 // on the main launch of an FP64 op: "native", "int8" or "fp8"
  std::string scaling;              // on the main launch of an op that has that attribute: the recipe that it runs
  // What the counters BAD_INDEX and BAD_OFFSET mean here, with "{place}" for the place of the bad value:
  // "kc.gather: index {place} is out of range".
  std::string bad_index;
  std::string bad_offset;
};

// Runs the cheapest alternative that fits in the workspace, and of equals the first.
struct Select {
  struct Alternative {
    std::string label;
    Expression seconds;
    Steps steps;
    std::optional<ValueId> bound;  // if set, it is considered only while the host has bound this argument
    // If set, it is considered only where this is positive, and there before any that has none.
    std::optional<Expression> when;
  };
  std::vector<Alternative> alternatives;
};

// Runs its steps once for each tile. The runtime makes the tiles as large as the workspace allows, and sizes those
// of nested Tile steps together.
struct Tile {
  struct Axis {
    Expression extent;
    int64_t granule = 1;     // tiles start at multiples of it. Axes with a granule of 1 are cut first
    bool reduction = false;  // an empty reduction still has one tile
  };
  // `value` is the current tile of the tensor `source`, whose axis i follows axes[i] of the Tile, or for kNoAxis
  // stays whole.
  struct Slice {
    ValueId value = 0;
    ValueId source = 0;
    std::vector<int32_t> axes;
  };
  std::vector<Axis> axes;
  std::vector<Slice> slices;
  Steps steps;
};

// Steps that depend on nothing but a bound argument, of which `source` is a view. They run once for each binding.
// What they allocate then belongs to the instance, and may be used by the steps that follow. While the argument is
// not bound they run in every call, as if they stood in the enclosing list, where the Releases of their values are.
struct Once {
  ValueId source = 0;
  Steps steps;  // no Select, Tile, Once, Loop, Branch, Assert or Release
};

// Runs its steps `count` times or, if it has a `condition`, for as long as that holds. What they define ends with
// each iteration.
struct Loop {
  // The steps read `current` and write `next`, two tensors of one shape that change places after each iteration.
  // `settle` copies `next` to `current`, and runs at the end if they are then in each other's place.
  struct Carried {
    ValueId current = 0;
    ValueId next = 0;
    Steps settle;  // one Launch
  };
  Expression count;
  std::optional<ValueId> condition;  // an i1 tensor of rank 0, which is read back before each iteration
  std::vector<Carried> carried;
  Steps steps;
  std::string location;
};

// Runs `taken` if `test` is not 0 or, if it has a `condition`, if that holds; and else `otherwise`.
struct Branch {
  Expression test;
  std::optional<ValueId> condition;  // an i1 tensor of rank 0, which is read back
  Steps taken;
  Steps otherwise;
  std::string location;
};

// Ends the call with the message unless a condition on the device holds.
struct Assert {
  ValueId condition = 0;  // an i1 tensor of rank 0, which is read back
  std::string message;
  std::string location;
};

struct Step {
  std::variant<Require, Allocate, Release, View, Broadcast, Part, Reshape, Launch, Select, Tile, Once, Loop, Branch,
               Assert, Component>
      action;
};

struct Parameter {
  std::string name;
  ValueId value = 0;
  std::vector<int64_t> shape;  // kDynamic for `?`
  // A result written over this argument. It has its own value and Allocate all the same, and the runtime checks
  // that the caller gave the same memory for both.
  std::optional<int32_t> alias;
  // A sparse parameter's `shape` is as declared: rows, columns and perhaps heads. Its values are a tensor of
  // [entries] or [entries, heads]. For an argument, `value` is its pattern, of kind SPARSE, and `entries` is that
  // tensor, unless it is a bare pattern. For a result, `value` is that tensor, and `pattern` is the argument whose
  // pattern it has.
  std::optional<ValueId> entries;
  std::optional<int32_t> pattern;
};

// The bytes of large constants, by name, as they lie in a tensor. They travel beside a plan's JSON, never in it.
using Blobs = std::map<std::string, std::shared_ptr<const std::string>>;

// The bits of each element of a constant (of each part, if it is complex), or the name of the blob that holds them.
using Bits = std::variant<std::vector<int64_t>, std::string>;

// A row-major tensor that is written in the program.
struct Constant {
  ValueId value = 0;
  std::vector<int64_t> shape;
  Bits bits;
};

// A vector of f32 that an instance keeps from call to call. It starts as zeros, and launches may write to it.
struct State {
  std::string name;
  ValueId value = 0;
  int64_t length = 0;
};

// An op as the program wrote it, with defaults filled in, for checking results against. Its inputs count the
// arguments first, then each op's results.
struct SourceOp {
  std::string name;
  Attributes attributes;
  std::vector<int32_t> inputs;
  std::string location;
  std::vector<std::string> results;  // their types, as the IR spells them
};

struct Function {
  std::string name;
  std::vector<Type> values;
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;  // each has a value of its own, which is no argument's
  Steps steps;
  int32_t counter_sets = 0;
  std::vector<SourceOp> source;
  std::vector<int32_t> source_returns;
  std::vector<Constant> constants;
  std::vector<State> states;
};

struct Plan {
  std::string architecture;
  std::string device;  // the device table's entry that costs use; empty for the device that runs the plan
  std::vector<Op> ops;
  std::vector<Function> functions;  // the public ones
  Blobs blobs;
};

// All that a front end makes of one source file.
struct Compilation {
  std::string source_name;
  std::string source;
  std::map<std::string, std::string> options;  // what it takes to compile the source again
  std::vector<Plan> plans;
};

// What passes may ask about an architecture.
struct Target {
  // See kc_unit.
  struct Unit {
    std::string name;
    std::string rate;
    double efficiency = 1;
    int32_t exact_bits = 0;
  };
  std::string architecture;
  std::vector<Unit> units;
  std::string device;  // empty unless one was named
  // The named device's, else empty. "fp64", "int8", "fp8", "f16": dense matrix operations a second, a multiply-add
  // counting two. "scalar": 32-bit instructions a second, over all lanes. "bandwidth": bytes a second.
  // "launch": seconds a kernel.
  std::map<std::string, double> specs;
  uint32_t opset = KC_PLUGIN_ABI_MINOR;  // of the architecture's plugin; see kc_plugin::opset
};

}  // namespace kernelc::plan
