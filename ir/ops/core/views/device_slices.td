include "ir/dialect/op.td"

// `window` is an offset for each axis of x, then a size for each, then a stride for each. An offset that comes from
// the device is a tensor of rank 0, and all else is an index. `dropped` lists the axes of size 1 that the slice lacks.

def KCL_DeviceSliceOp : KCL_Op<"device_slice", [KC_ActsOnParts, KC_Sizes, KC_ToFused]> {
  let summary = "A tensor.extract_slice with an offset that comes from the device";
  let writtenAs = "tensor.extract_slice";
  let arguments = (ins AnyRankedTensor:$x, Variadic<AnyType>:$window, KC_Ints:$dropped);
  let results = (outs AnyRankedTensor:$result);
}

def KCL_DeviceUpdateOp : KCL_Op<"device_update", [KC_ActsOnParts, KC_Sizes, KC_Lower, KC_Update]> {
  let summary = "A tensor.insert_slice with an offset that comes from the device";
  let writtenAs = "tensor.insert_slice";
  let arguments = (ins AnyRankedTensor:$x, AnyRankedTensor:$source, Variadic<AnyType>:$window, KC_Ints:$dropped);
  let results = (outs AnyRankedTensor:$result);
}
