// Ops that cut a product into parts whose intermediates fit in the workspace.
include "ir/dialect/op.td"
include "ir/ops/linear/triangle.td"
include "ir/ops/linear/types.td"
include "ir/ops/ozaki/types.td"

def KCL_TileProductOp : KCL_RegionOp<"tile_product", [KC_Sizes, KC_CheckedSizes, KC_Lower, KC_InPlace, KC_TakesComplex]> {
  let writtenAs = "kc.gemm";
  let summary = "Computes a matrix product a tile at a time, so that its intermediates fit in the workspace";
  let description = [{
    The operands are those of a kc.gemm. The region gets the rows of a, the columns of b and the entries of c that one
    tile of the result needs, each with a batch axis and with the summed axis last, and yields that tile. With `whole`,
    that operand is never cut. The ops in the region compute only the entries of the `triangle`.
  }];
  let arguments = (ins KC_Matrices:$a, KC_Matrices:$b, Optional<KC_Matrices>:$c, KC_Flag:$trans_a, KC_Flag:$trans_b,
                       KC_Side:$whole, KC_Default<KC_Triangle, "full">:$triangle);
  let results = (outs KC_Matrices:$result);
  let hasVerifier = 1;
}

def KCL_TileKOp : KCL_RegionOp<"tile_terms", [KC_Lower, KC_TakesComplex]> {
  let summary = "Adds up the residues that its region yields for each run of terms of a and b";
  let arguments = (ins KC_Tile:$a, KC_Tile:$b);
  let results = (outs KC_Residues:$residues);
}
