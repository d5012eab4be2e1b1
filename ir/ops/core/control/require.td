include "ir/dialect/op.td"

def KC_UserRequireOp : KC_Op<"require", [KC_HandledBy<"kc-requirements">, KC_EndsCall]> {
  let summary = "Refuses a call whose sizes the program was not written for";
  let description = [{
    The condition comes from sizes and integer arguments, as [a size may](ir.md#numbers-and-sizes). It is checked
    before anything is launched.

        kc.require %fits {message = "at most 512 tokens"} : (i1) -> ()
  }];
  let since = 1;
  let arguments = (ins Arg<I1, "What must hold">:$condition,
                       Arg<KC_OtherAttr<"text", "a string">, "What the error says">:$message);
  let hasVerifier = 1;
}
