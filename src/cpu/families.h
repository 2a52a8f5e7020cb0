#pragma once

// The CPU's kernels, one table for each family of primitives. backend.cc lists them.

#include "runtime/kernel.h"

namespace sardonyx::cpu {

// Arithmetic
KernelTable elementwise_kernels();
KernelTable convert_text_kernels();
KernelTable reduce_kernels();
KernelTable cumulate_kernels();
KernelTable normalize_kernels();
KernelTable random_kernels();
KernelTable fourier_kernels();
KernelTable determinant_kernels();

// Movement and indexing
KernelTable scatter_kernels();
KernelTable search_kernels();
KernelTable movement_kernels();
KernelTable pad_kernels();
KernelTable gather_kernels();

// Training
KernelTable backward_kernels();
KernelTable update_kernels();

// Dead work
KernelTable live_rows_kernels();

// Matrices
KernelTable matmul_kernels();
KernelTable grouped_matmul_kernels();
KernelTable attention_kernels();
KernelTable linear_attention_kernels();
KernelTable rotation_kernels();
KernelTable recurrent_kernels();

// Images
KernelTable conv_kernels();
KernelTable conv_chain_kernels();
KernelTable pool_kernels();
KernelTable planar_pool_kernels();
KernelTable resize_kernels();

// Control flow and containers
KernelTable control_kernels();
KernelTable sequence_kernels();

// Classical models, text and quantization
KernelTable quantize_kernels();
KernelTable block_matmul_kernels();
KernelTable cache_kernels();
KernelTable tree_kernels();
KernelTable tabular_kernels();
KernelTable text_kernels();
KernelTable ngram_kernels();
KernelTable sample_kernels();
KernelTable box_kernels();
KernelTable fold_blocks_kernels();
KernelTable integer_kernels();

}  // namespace sardonyx::cpu
