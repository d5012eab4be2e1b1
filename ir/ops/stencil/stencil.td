include "ir/dialect/op.td"

def KC_Boundary : KC_Enum<"Boundary", [
  KC_Case<"zero", "It reads zeros">,
  KC_Case<"periodic", "It wraps around">,
  KC_Case<"keep", "The point is copied">]>;

defvar KC_Points = (ins
  Arg<KC_OtherAttr<"lists of ints", "a list of lists, as in [[0], [1]]">,
      "For each of 1 to 1024 points, its distance along each axis">:$offsets,
  Arg<KC_OtherAttr<"reals", "a list of numbers, as in [-1.0, 1.0]">, "The weight of each point">:$weights,
  Arg<KC_Default<KC_Boundary, "zero">, "What happens where the stencil leaves the grid">:$boundary);

def KC_StencilOp : KC_Op<"stencil", [KC_HandledBy<"kc-stencils">, KC_Decompose, KC_Widen, KC_ApplyDefaults,
                                     KC_Describe, KC_ActsOnParts]> {
  let summary = "The sum of weights[p] * u[x + offsets[p]] at each point x";
  let description = [{
    The result has u's shape, and its element type or `f64`. An f32 stencil is a chain of fused multiply-adds, and an
    f64 one meets the standard contract.

        %v = kc.stencil %u {offsets = [[-1], [0], [1]], weights = [1.0, -2.0, 1.0]} : (tensor<?xf64>) -> tensor<?xf64>
  }];
  let arguments = !con((ins Arg<AnyRankedTensor, "A grid of `f64`, `f32` or complex numbers, of rank 1 to 3">:$u), KC_Points,
                       (ins KC_Fp64Option:$fp64));
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KCL_FusedStencilOp : KCL_FusedOp<"fused_stencil", !con((ins StrAttr:$epilogue), KC_Points, (ins KC_Methods:$methods))> {
  let writtenAs = "kc.stencil";
  let summary = "Hands each point of a kc.stencil to its epilogue. Its own operand is the grid";
}
