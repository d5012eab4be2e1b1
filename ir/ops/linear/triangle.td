#ifndef KERNELC_IR_LINEAR_TRIANGLE_TD
#define KERNELC_IR_LINEAR_TRIANGLE_TD

include "ir/dialect/attributes.td"

def KC_Triangle : KC_Enum<"Triangle", [
  KC_Case<"full", "All entries">,
  KC_Case<"lower", "Those whose column is at most their row">,
  KC_Case<"upper", "Those whose column is at least their row">]>;

#endif // KERNELC_IR_LINEAR_TRIANGLE_TD
