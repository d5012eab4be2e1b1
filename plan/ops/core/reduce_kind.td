// What reductions and scans share.
#ifndef KERNELC_REDUCE_KIND_TD
#define KERNELC_REDUCE_KIND_TD

include "plan/ops/plan_op.td"

def ReduceKind : EnumType<[Case<"sum">, Case<"max">, Case<"min">, Case<"norm2">, Case<"squares">,
                           Case<"prod", 1>, Case<"argmax", 1>, Case<"argmin", 1>]>;

#endif  // KERNELC_REDUCE_KIND_TD
