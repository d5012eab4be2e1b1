// The number in the name of a history of delayed scaling: the 3 of "quantize.3.x".
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <mlir/IR/Operation.h>

namespace kernelc::ir {

// Numbers the ops of one name in one function, as kc-scaling meets them.
class HistoryNumbers {
 public:
  // The op's place in the program as written, which kc-number-histories has marked. An op that a pass has added,
  // such as the second copy of a `while` loop's condition, takes the next number and moves the later ones up.
  int64_t next(mlir::Operation* op);

 private:
  llvm::DenseSet<int64_t> seen_;  // marks
  llvm::DenseSet<int64_t> taken_;
  int64_t highest_mark_ = -1;
  int64_t added_ = 0;
};

}  // namespace kernelc::ir
