// Where the pass kc-canonicalize gets its rewrites. An op of kc or kcl declares MLIR's hasFolder or
// hasCanonicalizer. Those of MLIR's own dialects are not used, since some change bits: a
// Registration<PatternLoader> gives their ops patterns of ours.
//
// A rewrite must keep every bit of every result, those of NaNs and zeros included. It replaces an op's uses and
// erases nothing, so that the pass can keep the size checks of each op that falls out of use.
#pragma once

#include <mlir/IR/PatternMatch.h>

namespace kernelc::ir {

using PatternLoader = void (*)(mlir::RewritePatternSet& patterns);

// Ends a pattern. It fails if there is no replacement, or if that has another type.
inline mlir::LogicalResult replace_uses(mlir::PatternRewriter& rewriter, mlir::Operation* op,
                                        mlir::Value replacement) {
  if (!replacement || replacement.getType() != op->getResult(0).getType()) return mlir::failure();
  rewriter.replaceAllOpUsesWith(op, replacement);
  return mlir::success();
}

}  // namespace kernelc::ir
