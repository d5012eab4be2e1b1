// Gives the shape of each of a plan's values as expressions of the arguments' sizes, the only ones known before a
// call.
#pragma once

#include "plan/plan.hpp"

namespace kernelc::codegen {

class PlanShapes {
 public:
  struct Value {
    std::vector<plan::Expression> shape;
    std::vector<plan::Expression> stored;   // the shape of what memory holds, which a broadcast doesn't enlarge
    std::optional<plan::ValueId> argument;  // that it is a view of
  };

  explicit PlanShapes(const plan::Function& function);

  // Call it for each step in order, before those within it. A tile is taken to be whole.
  void note(const plan::Step& step);

  const Value& operator[](plan::ValueId value) const { return values_.at(value); }
  plan::Expression over_arguments(const plan::Expression& size) const;

  // Call these around a loop's steps. Unless an iteration is named, it is taken to be in its middle one, which is
  // its mean wherever the work grows evenly with the index. `leave` says whether any size has followed the index.
  void enter(const plan::Loop& loop, std::optional<int64_t> iteration = {});
  bool leave();

 private:
  struct Index {
    plan::Expression number;
    mutable bool was_read = false;
  };

  void note_argument(const plan::Type& type, plan::ValueId value, const std::vector<int64_t>& declared);
  void give_shape(plan::ValueId value, std::vector<plan::Expression> shape, std::optional<plan::ValueId> source);

  std::vector<Value> values_;
  std::vector<Index> indices_;  // of the loops around the present step
};

}  // namespace kernelc::codegen
