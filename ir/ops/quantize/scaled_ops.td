// Attention and quantising, and the ops that the scaling pass makes of them and of narrow products.
include "ir/dialect/dialect.td"

def KC_Heads : 4DTensorOf<[F32, F16, BF16]>;
def KC_Wide : Non0RankedTensorOf<[F64, F32, F16, BF16]>;
def KC_Fp8 : Non0RankedTensorOf<[F8E4M3FN, F8E5M2]>;
def KC_BlockScales : RankedTensorOf<[F32, F8E8M0FNU]>;

defvar KC_Block = OptionalAttr<KC_CountsAttr>;
defvar KC_AttentionOptions = (ins OptionalAttr<AnyAttr>:$with, OptionalAttr<KC_RealAttr>:$scale, KC_Flag:$causal,
                                  KC_Count:$window, KC_Word:$scaling);

// ---- What programs write ----

def KC_AttentionOp : KC_Op<"attention"> {
  let summary = "softmax(scale * q * k^T) * v, for each sequence and head";
  let arguments = !con((ins KC_Heads:$q, KC_Heads:$k, KC_Heads:$v, Variadic<AnyRankedTensor>:$more),
                       KC_AttentionOptions);
  let results = (outs KC_Heads:$result);
  let hasVerifier = 1;
}

def KC_QuantizeOp : KC_Op<"quantize"> {
  let summary = "x as FP8 data, with a scale for each block";
  let arguments = (ins KC_Wide:$x, KC_Word:$scaling, KC_Word:$rounding, KC_Block:$block);
  let results = (outs KC_Fp8:$data, KC_BlockScales:$scales);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // The size of a block along each axis, with 0 for all of it. The op must have its scaling.
    ::std::vector<int64_t> block_sizes();
  }];
}

def KC_DequantizeOp : KC_Op<"dequantize"> {
  let summary = "Each value times its block's scale";
  let arguments = (ins KC_Fp8:$data, KC_BlockScales:$scales, KC_Block:$block);
  let results = (outs KC_Wide:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::std::vector<int64_t> block_sizes();
  }];
}

// ---- What passes write ----

def KC_QuantizerOp : KC_FusedOp<"quantizer",
    (ins StrAttr:$prologue, KC_WordAttr:$scaling, KC_CountsAttr:$block, KC_WordAttr:$rounding,
         OptionalAttr<StrAttr>:$history)> {
  let summary = "Quantises what its prologue yields; `history` names the state of delayed scaling";
}

def KC_MatmulOp : KC_FusedOp<"matmul",
    !con((ins StrAttr:$epilogue, KC_WordAttr:$scaling, KC_Block:$a_block, KC_Block:$b_block), KC_Tail)> {
  let summary = "Multiplies [m, k] by [n, k], or batches of them, and hands each sum to its epilogue";
  let description = [{
    Each operand that has a block, of rows and size_k, has its scales after the two operands.
  }];
}

def KC_FusedAttentionOp : KC_Op<"fused_attention"> {
  let summary = "A kc.attention on the operands that plugins take: q, k, v, their scales if any, and the rest";
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs), KC_AttentionOptions);
  let results = (outs KC_Heads:$result);
}
