#pragma once

// The families of ONNX operators, one file each in ops/. families.cc lists them.

#include "onnx/import.h"

namespace sardonyx::onnx {

const std::vector<Family>& all_families();

// Arithmetic
Family arithmetic_family();
Family activation_family();
Family cast_family();
Family reduce_family();
Family normalize_family();
Family random_family();
Family loss_family();
Family optimizer_family();
Family signal_family();

// Movement and indexing
Family indexing_operators();
Family shape_operators();
Family movement_operators();

// Matrices
Family matmul_family();
Family fused_matmul_family();
Family einsum_family();
Family attention_family();
Family flex_attention_family();
Family bert_family();
Family recurrent_family();

// Images
Family conv_family();
Family fused_conv_family();
Family pool_family();
Family resize_family();

// Control flow and containers
Family constant_family();
Family control_family();
Family gradient_family();
Family sequence_family();

// Classical models, text and quantization
Family block_quantized_operators();
Family decoder_operators();
Family tree_operators();
Family linear_model_operators();
Family feature_operators();
Family text_operators();
Family tokenizer_operators();
Family sampling_operators();
Family quantized_operators();
Family quantized_microsoft_operators();
Family packed_operators();

}  // namespace sardonyx::onnx
