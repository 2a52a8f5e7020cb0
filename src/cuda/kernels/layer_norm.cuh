// The scale and the bias are part of the epilogue.

#include "row.cuh"

KERNEL layer_norm(ARGS) {
  await_inputs();
  const Row row(a);
  const Real mean = CENTERED ? row.sum([](Real x) { return x; }) / a.length : 0;
  const Real variance = row.sum([&](Real x) { return (x - mean) * (x - mean); }) / a.length;
  const Real factor = rsqrt(variance + Real(a.epsilon));
  row.write([&](Real x) { return (x - mean) * factor; });
}
