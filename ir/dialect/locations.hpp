// Where an op comes from, for messages and reports. An op's MLIR location has these layers, from the inside:
//
//   FileLineColLoc   its place in the IR file, which every op has
//   FusedLoc         the loc(...) that a front end gave it, if any, as the metadata
//   FusedLoc         its number, in a function with delayed scaling, as the metadata
//   NameLoc          the op that the user wrote, if this one is a piece of its decomposition
//   OpaqueLoc        its CPU fallback or its decomposition, if the target lacks it
//
// A pass keeps all of that by giving each new op the location of the op that it comes from.
#pragma once

#include <mlir/IR/Operation.h>

#include <string>

namespace kernelc::ir {

// `given` is what the parser has left: the text's loc(...), or else the place itself.
mlir::Location located_at(mlir::FileLineColLoc place, mlir::Location given);

// For an op that is inlined: what a front end says of the call joins what it says of the op.
mlir::Location inlined_at(mlir::Location inner, mlir::Location call);

// For the pieces of the op's decomposition.
mlir::Location location_of_pieces(mlir::Operation* op);

// For pieces that only some targets run. Reports and messages then say "(from the decomposition of kc.rms_norm)".
mlir::Location noting_decomposition(mlir::Operation* op);

// The op's name, or that of the op that the user wrote and that this one is a piece of.
llvm::StringRef written_name(mlir::Operation* op);

// "model.ir:3:8", or "model.ir:3:8 (from model.py:12:3)". Files are named as they were given.
std::string place_of(mlir::Location location);

// The same without folders, since a plan must not depend on where it was compiled.
std::string short_place_of(mlir::Operation* op);

}  // namespace kernelc::ir
