// Follows a plan's values to their shapes, over the function's arguments: only those have extents before a call.
#pragma once

#include "runtime/plan/plan.hpp"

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
  // A loop is taken to be in its first iteration.
  plan::Expression over_arguments(plan::Expression size) const;

 private:
  void note_argument(const plan::Type& type, plan::ValueId value, const std::vector<int64_t>& declared);
  void give_shape(plan::ValueId value, std::vector<plan::Expression> shape, std::optional<plan::ValueId> source);

  std::vector<Value> values_;
};

}  // namespace kernelc::codegen
