// A plan's function while it is still being improved, with what is known of its values.
#pragma once

#include <functional>

#include "ir/interfaces/shapes.hpp"
#include "plan/walk.hpp"

namespace kernelc::ir {

// Its shapes are in constants, scalar arguments and the extents of arguments and tiles, so that equal sizes can
// often be seen to be equal, and a shape can be worked out at any point of a function.
struct BuilderState {
  struct Operand {
    plan::ValueId value = 0;
    bool may_be_overwritten = false;
  };

  struct Value {
    Shape shape;
    bool in_workspace = false;
    std::vector<int32_t> order;  // of its axes, if that is not free to choose

    // The value whose memory it shows. A result that is written in place has its argument here.
    std::optional<plan::ValueId> source;
    std::optional<plan::Step> view;  // the step that says how; a tile's slice and such a result have none
    bool is_tile = false;
    std::optional<plan::ValueId> first_piece;  // shared by Parts that don't overlap

    std::vector<Operand> operands;   // of the step that first writes it
    std::optional<size_t> argument;  // its place among the function's, if it is one
    std::string obstacle;            // the source location of the step that prevented its copy's elision
  };

  plan::ValueId add_value(plan::Type type, Value value);
  plan::ValueId owner(plan::ValueId value) const;

  template <class View>
  const View* view_of(plan::ValueId value) const {
    return values[value].view ? std::get_if<View>(&values[value].view->action) : nullptr;
  }

  plan::Function function;
  std::vector<Value> values;
  std::vector<plan::Op> ops;  // one for each launch
};

// 0, 1, and so on: the order of the axes of a row-major tensor.
std::vector<int32_t> row_major(size_t rank);

// The value that an Allocate or a view defines.
std::optional<plan::ValueId> defined_by(const plan::Step& step);

// The values that a step needs, apart from those that its nested steps need.
std::vector<plan::ValueId> needed_by(const plan::Step& step);

// Appends the values whose sizes or contents an expression reads.
void add_named(const plan::Expression& expression, std::vector<plan::ValueId>& values);

}  // namespace kernelc::ir
