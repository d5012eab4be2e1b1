include "ir/dialect/op.td"

def KC_Wide : Non0RankedTensorOf<[F64, F32, F16, BF16]>;
def KC_Fp8 : Non0RankedTensorOf<[F8E4M3FN, F8E5M2]>;
def KC_BlockScales : RankedTensorOf<[F32, F8E8M0FNU]>;

def KC_QuantizeOp : KC_Op<"quantize", [KC_HandledBy<"kc-scaling">, KC_Scale, KC_ApplyDefaults, KC_Describe,
                                       KC_KeepsHistory]> {
  let summary = "x as FP8 data, with a scale for each block";
  let description = [{
    The data have x's shape. The scales have one entry for each block along each axis; one scale for a whole tensor may
    have rank 0. They are `f8E8M0FNU` under `"mxfp8"`, and `f32` under the other recipes. Every backend gives the same
    bits.

        %data, %scales = kc.quantize %x {scaling = "block"}
            : (tensor<?x256xbf16>) -> (tensor<?x256xf8E4M3FN>, tensor<?x2xf32>)
  }];
  let arguments = (ins
    Arg<KC_Wide, "The tensor to quantise">:$x,
    Arg<KC_Option<KC_Scaling, "none", "--scaling">,
        [{The recipe, which can't be "none" or "auto". For E8M0 scales, the default is "mxfp8"}]>:$scaling,
    Arg<KC_Default<KC_Rounding, "up">, [{How "mxfp8" rounds a scale}]>:$rounding,
    Arg<OptionalAttr<KC_Block>, [{For "block": [1, ..., 128], which is the default, or [1, ..., 128, 128]}]>:$block);
  let results = (outs Res<KC_Fp8, "Each value divided by its block's scale", [KC_Element<"f8E4M3FN">]>:$data,
                      Res<KC_BlockScales, "The scale of each block",
                          [KC_Element<"f8E8M0FNU", "scaling", ["mxfp8"]>, KC_Element<"f32">]>:$scales);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // The size of a block along each axis, with 0 for all of it. The op must have its scaling.
    ::std::vector<int64_t> block_sizes();
  }];
}

def KC_DequantizeOp : KC_Op<"dequantize", [KC_Lower, KC_Scale, KC_SizesRequiredByPass, KC_Describe]> {
  let summary = "Each value times its block's scale";
  let description = [{
    The result has the data's shape. The scales have one entry for each block along each axis; one scale for a whole
    tensor may have rank 0. A product that reads the result, even through transposes, reads the data and the scales
    as they are wherever its kernels can, if the result has rank 2 or 3.

        %w = kc.dequantize %data, %scales {block = [128, 128]}
            : (tensor<256x512xf8E4M3FN>, tensor<2x4xf32>) -> tensor<256x512xbf16>
  }];
  let arguments = (ins
    Arg<KC_Fp8, "The quantised values">:$data,
    Arg<KC_BlockScales, "The scale of each block">:$scales,
    Arg<OptionalAttr<KC_Block>,
        "A block's size along each axis. It is needed for f32 scales of rank 1 or more; E8M0 scales default to [1, ..., 32]">:$block);
  let results = (outs Res<KC_Wide, "", [KC_Element<"f32">]>:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::std::vector<int64_t> block_sizes();
  }];
}
