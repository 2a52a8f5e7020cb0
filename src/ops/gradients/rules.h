#pragma once

// The gradient rules that the primitives' OpDefs point to, by family.

namespace sardonyx {

class Grad;

// arithmetic.cc
void elementwise_gradient(Grad& g);
void reduce_gradient(Grad& g);
void cumulate_gradient(Grad& g);
void softmax_gradient(Grad& g);
void layer_norm_gradient(Grad& g);

// movement.cc
void reshape_gradient(Grad& g);
void expand_gradient(Grad& g);
void transpose_gradient(Grad& g);
void concat_gradient(Grad& g);
void slice_gradient(Grad& g);
void pad_gradient(Grad& g);
void gather_gradient(Grad& g);
void gather_elements_gradient(Grad& g);
void gather_nd_gradient(Grad& g);
void scatter_elements_gradient(Grad& g);
void scatter_nd_gradient(Grad& g);
void top_k_gradient(Grad& g);

// products.cc
void matmul_gradient(Grad& g);
void attention_gradient(Grad& g);

// image.cc
void conv_gradient(Grad& g);
void conv_transpose_gradient(Grad& g);
void pool_gradient(Grad& g);
void resize_gradient(Grad& g);

// control.cc
void if_gradient(Grad& g);
void loop_gradient(Grad& g);

// recurrent.cc
void recurrent_gradient(Grad& g);

}  // namespace sardonyx
