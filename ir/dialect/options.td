// The attributes that several families share. Most take their defaults from the compiler's options.
#ifndef KERNELC_IR_OPTIONS_TD
#define KERNELC_IR_OPTIONS_TD

include "ir/dialect/attributes.td"

def KC_Accuracy : KC_Enum<"Accuracy", [
  KC_Case<"standard", "Within the error bound of a plain FP64 loop">,
  KC_Case<"exact", "The true sum, rounded once">,
  KC_Case<"normwise", "Within a bound by the 2-norms of the row and the column. Only products differ from standard">]>;

def KC_Fp64 : KC_Enum<"Fp64", [
  KC_Case<"auto", "The method that the cost model predicts to be fastest">,
  KC_Case<"native", "On FP64 units">,
  KC_Case<"int8", "On int8 tensor cores">,
  KC_Case<"fp8", "On FP8 tensor cores">,
  KC_Case<"int64", "On the integer units">]>;

def KC_Scaling : KC_Enum<"Scaling", [
  KC_Case<"none", "The operands keep their type">,
  KC_Case<"tensor", "FP8, with one scale for each tensor">,
  KC_Case<"delayed", "FP8, with one scale for each tensor, taken from earlier calls">,
  KC_Case<"block", "FP8, with an f32 scale for each block of 128">,
  KC_Case<"mxfp8", "FP8, with an E8M0 scale for each block of 32">,
  KC_Case<"mxfp4", "Only the weights, in FP4, with an E8M0 scale for each block of 32", 1>,
  KC_Case<"nvfp4", "Only the weights, in FP4, with an E4M3 scale for each block of 16 and an f32 for the tensor", 1>,
  KC_Case<"auto", "Whichever of none, block and mxfp8 the compiler chooses">]>;

def KC_Rounding : KC_Enum<"Rounding", [
  KC_Case<"up", "The scale is rounded up, so that no value clips">,
  KC_Case<"floor", "The scale is rounded down, by the OCP's rule">]>;

defvar KC_AccuracyOption = Arg<KC_Option<KC_Accuracy, "standard", "--accuracy">, "The contract, for f64 operands">;
defvar KC_BitsOption = Arg<KC_Option<KC_IntIn<8, 64>, "", "--bits">, "A contract of so many bits, in place of `accuracy`">;
defvar KC_Fp64Option = Arg<KC_Option<KC_Fp64, "auto", "--fp64">, "The units that multiply f64 operands">;
defvar KC_ScalingOption = Arg<KC_Option<KC_Scaling, "none", "--scaling">, "The recipe that puts narrow operands in FP8, or weights in FP4">;

#endif // KERNELC_IR_OPTIONS_TD
