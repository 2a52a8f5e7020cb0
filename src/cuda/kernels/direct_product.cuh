// Any matrix product, a thread for each result, for integers and for what cuBLASLt declines.

KERNEL direct_product(ARGS) {
  await_inputs();
  const I at = thread_index();
  if (at >= a.count) return;
  const T* left = a.left + a.left_walk(at);
  const T* right = a.right + a.right_walk(at);
  Wide<T> sum = 0;
  for (I k = 0; k < a.depth; ++k)
    sum = math_add(sum, math_mul(widen(left[k * a.left_step]), widen(right[k * a.right_step])));
  emit(a, at, Vec<Wide<T>, 1>{sum});
}
