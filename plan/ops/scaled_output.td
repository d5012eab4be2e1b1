// Any op with a fused epilogue can write its result as FP8 data with a scale for each block.
#ifndef KERNELC_SCALED_OUTPUT_TD
#define KERNELC_SCALED_OUTPUT_TD

include "plan/ops/plan_op.td"

def Scaling : EnumType<[Case<"none">, Case<"tensor">, Case<"delayed">, Case<"block">, Case<"mxfp8">]>;

// How the scale of an MX block is rounded to a power of two.
def Rounding : EnumType<[Case<"up">, Case<"floor">]>;

def OutputScaling : Enum<"quantize", Scaling,
                         "If given, the result is written as `data` and `scales`, in blocks along the last axis: "
                         "1×128 for `block`, 1×32 for `mxfp8`",
                         only = ["block", "mxfp8"], default = "none"> {
  let member = "output_scaling";
}

defvar ScaledOutputAttributes = [OutputScaling, Enum<"rounding", Rounding, "Of E8M0 scales", default = "up">];

// These come first among the outputs.
defvar WithoutScaledOutput = ["quantize == none"];
defvar ScaledOutputs = [
  Tensor<"data", "", "The result, in FP8", Fp8, when = ["quantize"]>,
  Tensor<"scales", "", "Of the data's rank, with one for each block", ScaleTypes, when = ["quantize"]>,
];

#endif  // KERNELC_SCALED_OUTPUT_TD
