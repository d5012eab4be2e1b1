include "ir/dialect/op.td"

def KC_Steps : KC_IntsThat<"a list of whole numbers from 1 to 2^31 - 1", "1, INT32_MAX">;
def KC_Margins : KC_IntsThat<"a list of whole numbers from -2^31 + 1 to 2^31 - 1", "-INT32_MAX, INT32_MAX">;

defvar KC_Sliding = (ins
  Arg<OptionalAttr<KC_Steps>, "How far the window moves along each spatial axis. By default 1">:$strides,
  Arg<OptionalAttr<KC_Margins>, "How many places are added before x along each. By default 0">:$padding,
  Arg<OptionalAttr<KC_Margins>, "How many are added after it. By default as many as before">:$padding_after,
  Arg<OptionalAttr<KC_Steps>, "The distance between taps along each. By default 1">:$dilations);

defvar KC_ConvForm = !con(KC_Sliding, (ins
  Arg<KC_Default<KC_IntIn<1, 2147483647>, "1">, "Each group's filters read only its share of the channels">:$groups,
  Arg<KC_Flag, "Whether it is a transposed convolution">:$transposed));

def KC_ConvOp : KC_Op<"conv", [KC_HandledBy<"kc-convolutions">, KC_Decompose, KC_Widen]> {
  let summary = "A convolution of rank 1 to 3, as PyTorch's";
  let description = [{
    x is [batch, channels, spatial axes...], w is [filters, channels / groups, taps...], and the result is
    [batch, filters, spatial axes...]. Along each axis, tap t of position p reads the padded x at
    p * stride + t * dilation. The padding is zeros, and the window must fit the padded x. w's sizes must be static.

    With `transposed` it is the adjoint of that: w is [channels, filters / groups, taps...], position p of x adds to the
    result at p * stride + t * dilation, and the padding crops the result. `padding_after` may then be negative:
    PyTorch's `output_padding` is `padding` - `padding_after`. The product of the strides may be at most 4096.

    x and w have one element type: `f64`, `f32`, `f16` or `bf16`. The result has that type or a wider one. Narrow floats
    are summed in f32, and rounded once. `scaling` reaches a convolution that is a matrix product: one that has a
    single tap and group, and no padding, and is not transposed.

        %y = kc.conv %x, %w {strides = [2, 2], padding = [1, 1]} : (tensor<?x3x?x?xf32>, tensor<8x3x3x3xf32>) -> tensor<?x8x?x?xf32>
  }];
  let since = 1;
  let arguments = !con((ins Arg<RankedTensorOf<[F64, F32, F16, BF16]>, "The images">:$x,
                            Arg<AnyRankedTensor, "The filters">:$w),
                       KC_ConvForm, (ins KC_ScalingOption:$scaling));
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // Whether each position of the result is a product of the channels at one position of x.
    bool is_pointwise();
  }];
}

def KC_PoolKind : KC_Enum<"PoolKind", [
  KC_Case<"max", "The greatest tap, or NaN if one is NaN. Of no taps, it is minus infinity">,
  KC_Case<"sum", "The sum of the taps">,
  KC_Case<"average", "Their sum, divided by the number that count. Of no taps, it is 0">]>;

defvar KC_PoolForm = !con(
  (ins Arg<KC_PoolKind, "What to compute">:$kind,
       Arg<KC_Steps, "The number of taps along each spatial axis">:$window),
  KC_Sliding,
  (ins Arg<KC_Flag, "Whether a last window may hang over the padding's end, if it starts before x ends">:$ceil_mode,
       Arg<KC_Flag, "Whether an average counts the taps in the padding too">:$count_padding));

def KC_PoolOp : KC_Op<"pool", [KC_HandledBy<"kc-convolutions">, KC_Decompose, KC_Widen]> {
  let summary = "The maximum, sum or average of each channel over a sliding window, as PyTorch's";
  let description = [{
    x and the result are [batch, channels, spatial axes...], with 1 to 3 of those. The window moves as a `kc.conv`'s
    does, and taps outside x are left out. The result has x's element type or a wider one. Narrow floats are summed in
    f32, and rounded once.

        %y = kc.pool %x {kind = "max", window = [2, 2], strides = [2, 2]} : (tensor<?x8x?x?xf32>) -> tensor<?x8x?x?xf32>
  }];
  let since = 1;
  let arguments = !con((ins Arg<RankedTensorOf<[F64, F32, F16, BF16]>, "The images">:$x), KC_PoolForm);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KCL_FusedConvOp : KCL_FusedOp<"fused_conv", !con((ins StrAttr:$epilogue, KC_Flag:$lays_out_filters), KC_ConvForm)> {
  let writtenAs = "kc.conv";
  let summary = "Hands each sum of a kc.conv to its epilogue. Its own operands are x and w";
  let description = [{
    w is always [filters, channels / groups, taps...]. If the op is transposed, the taps are in reverse order. With
    `lays_out_filters`, the kernel is given a dense w whose channels are contiguous, or its filters if it is depthwise.
  }];
}

def KCL_FusedPoolOp : KCL_FusedOp<"fused_pool", !con((ins StrAttr:$epilogue), KC_PoolForm)> {
  let writtenAs = "kc.pool";
  let summary = "Hands each result of a kc.pool to its epilogue. Its own operand is x";
}
