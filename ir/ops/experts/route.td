include "ir/dialect/op.td"

def KC_Score : KC_Enum<"Score", [
  KC_Case<"softmax", "Picks by the logits. The weights are the softmax of the picked logits, as in GPT-OSS">,
  KC_Case<"sigmoid", "Picks by sigmoid plus bias. The weights are the picked sigmoids over their sum, as in DeepSeek-V3">]>;

def KC_RouteOp : KC_Op<"route", [KC_Lower, KC_SizesRequiredByPass]> {
  let summary = "Each token's best experts, and their weights";
  let description = [{
    The best experts come first, with ties to the lower index. A NaN ranks highest. The arithmetic is plain f32 with an
    exponential of its own, so every backend gives the same bits. There are at most 2048 experts.

    A bias and groups apply only to `"sigmoid"`, which then picks within the `top_groups` best groups. A group counts
    its best two with a bias, and else its best. The bias has no part in the weights.

    With `normalize = false` the weights don't sum to `scale`. They are the picks' sigmoids, or their probabilities under the softmax of all
    the logits, as in Qwen2-MoE and OLMoE.

        %weights, %experts = kc.route %logits {top_k = 4} : (tensor<?x32xf32>) -> (tensor<?x4xf32>, tensor<?x4xi32>)
  }];
  let arguments = (ins
    Arg<AnyRankedTensor, "[tokens, experts] of `f32`, `f16` or `bf16`">:$logits,
    Arg<Optional<AnyRankedTensor>, "[experts] of `f32`, `f16` or `bf16`">:$bias,
    Arg<KC_IntIn<1, 256>, "How many experts each token picks">:$top_k,
    Arg<KC_Default<KC_Score, "softmax">, "How experts are picked and weighted">:$score,
    Arg<KC_Default<KC_IntIn<1, 256>, "1">, "How many equal groups the experts make">:$groups,
    Arg<KC_Default<KC_IntIn<1, 256>, "1">, "From how many of the groups a token picks">:$top_groups,
    Arg<KC_Multiplier, "Multiplies the weights">:$scale,
    Arg<KC_Default<KC_Bool, "true">, "Whether the picks' scores are divided by their sum", [KC_Since<1>]>:$normalize,
    Arg<KC_Default<KC_RealThat<"a finite number that is not negative", "real_of(value) >= 0">, "0.0">,
        "Is added to a sum of sigmoids, before they are divided by it", [KC_Since<1>]>:$eps);
  let results = (outs Res<AnyRankedTensor, "[tokens, top_k] of `f32`", [KC_Element<"f32">]>:$weights,
                      Res<AnyRankedTensor, "[tokens, top_k] of `i32`", [KC_Element<"i32">]>:$experts);
  let hasVerifier = 1;
}
