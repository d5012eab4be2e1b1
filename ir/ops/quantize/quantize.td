include "ir/dialect/op.td"

def KC_Wide : Non0RankedTensorOf<[F64, F32, F16, BF16]>;
def KC_Quantized : Non0RankedTensorOf<[F8E4M3FN, F8E5M2, UI8, I8]>;
def KC_BlockScales : RankedTensorOf<[F32, F8E8M0FNU, F8E4M3FN, UI8]>;

def KC_QuantizeOp : KC_Op<"quantize", [KC_HandledBy<"kc-scaling">, KC_Scale, KC_ApplyDefaults, KC_Describe,
                                       KC_KeepsHistory]> {
  let summary = "x as FP8 or FP4 data, with a scale for each block";
  let description = [{
    The data have x's shape. The scales have one entry for each block along each axis; one scale for a whole tensor may
    have rank 0. They are `f8E8M0FNU` under `"mxfp8"`, and `f32` under the other recipes. Every backend gives the same
    bits.

        %data, %scales = kc.quantize %x {scaling = "block"}
            : (tensor<?x256xbf16>) -> (tensor<?x256xf8E4M3FN>, tensor<?x2xf32>)

    Under `"mxfp4"` and `"nvfp4"` the data are bytes, with half of x's last size, rounded up. Each holds two values, the
    first in its low half. The scales are `f8E8M0FNU` for 32 values, or `f8E4M3FN` for 16; as `ui8` they are those bits.

        %data, %scales, %tensor_scale = kc.quantize %x {scaling = "nvfp4"}
            : (tensor<?x256xbf16>) -> (tensor<?x128xui8>, tensor<?x16xf8E4M3FN>, tensor<f32>)
  }];
  let arguments = (ins
    Arg<KC_Wide, "The tensor to quantise">:$x,
    Arg<KC_Option<KC_Scaling, "none", "--scaling">,
        [{The recipe, which can't be "none" or "auto". Unless the scales are f32, the results' types give the default}]>:$scaling,
    Arg<KC_Default<KC_Rounding, "up">, [{How "mxfp8" or "mxfp4" rounds a scale}]>:$rounding,
    Arg<OptionalAttr<KC_Block>, [{For "block": [1, ..., 128], which is the default, or [1, ..., 128, 128]}]>:$block);
  let results = (outs Res<KC_Quantized, "Each value divided by its block's scale",
                          [KC_Element<"ui8", "scaling", ["mxfp4", "nvfp4"]>, KC_Element<"f8E4M3FN">]>:$data,
                      Res<KC_BlockScales, "The scale of each block",
                          [KC_Element<"f8E8M0FNU", "scaling", ["mxfp8", "mxfp4"]>,
                           KC_Element<"f8E4M3FN", "scaling", ["nvfp4"]>, KC_Element<"f32">]>:$scales,
                      Res<Optional<0DTensorOf<[F32]>>, [{What multiplies every scale, exactly under "nvfp4"}],
                          [KC_Element<"f32">]>:$tensor_scale);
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

    Data of `ui8` or `i8` are FP4, as `kc.quantize` writes it, and the result's last size is twice theirs. Scales of `ui8`
    are the bits of E8M0, or of E4M3 if there is a `tensor_scale` or the block is [1, ..., 16].

        %w = kc.dequantize %data, %scales : (tensor<256x256xui8>, tensor<256x16xui8>) -> tensor<256x512xbf16>
  }];
  let arguments = (ins
    Arg<KC_Quantized, "The quantised values">:$data,
    Arg<KC_BlockScales, "The scale of each block">:$scales,
    Arg<Optional<RankedTensorOf<[F32]>>,
        "For NVFP4, what multiplies every scale: of rank 0, or of the data's shape with 1 for its last two sizes">:$tensor_scale,
    Arg<OptionalAttr<KC_Block>,
        "A block's size along each axis. It is needed for f32 scales of rank 1 or more; E8M0 scales default to [1, ..., 32]">:$block);
  let results = (outs Res<KC_Wide, "", [KC_Element<"f32">]>:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$data, "::mlir::Value":$scales,
                                 "::mlir::Attribute":$block),
                            [{ build($_builder, $_state, type, data, scales, ::mlir::Value(), block); }]>];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::std::vector<int64_t> block_sizes();
    // "mxfp4" or "nvfp4", and "none" for FP8 data.
    ::kernelc::ir::Scaling fp4_format();
  }];
}
