#include "onnx/families.h"

namespace sardonyx::onnx {

const std::vector<Family>& all_families() {
  static const std::vector<Family> families = {
      // Arithmetic
      arithmetic_family(),
      activation_family(),
      cast_family(),
      reduce_family(),
      normalize_family(),
      random_family(),
      loss_family(),
      optimizer_family(),
      signal_family(),

      // Movement and indexing
      indexing_operators(),
      shape_operators(),
      movement_operators(),

      // Matrices
      matmul_family(),
      fused_matmul_family(),
      einsum_family(),
      attention_family(),
      flex_attention_family(),
      bert_family(),
      recurrent_family(),

      // Images
      conv_family(),
      fused_conv_family(),
      pool_family(),
      resize_family(),

      // Control flow and containers
      constant_family(),
      control_family(),
      sequence_family(),
      gradient_family(),

      // Classical models, text and quantization
      block_quantized_operators(),
      decoder_operators(),
      tree_operators(),
      linear_model_operators(),
      feature_operators(),
      text_operators(),
      tokenizer_operators(),
      sampling_operators(),
      quantized_operators(),
      quantized_microsoft_operators(),
      packed_operators(),
  };
  return families;
}

}  // namespace sardonyx::onnx
