#include "row.cuh"

KERNEL softmax(ARGS) {
  await_inputs();
  const Row row(a);
  const Real most =
      row.reduce(-INFINITE, [](Real x) { return x; }, [](Real x, Real y) { return fmax(x, y); });
  const Real total = row.sum([&](Real x) { return exp(x - most); });
  const Real term = LOG ? log(total) : 1 / total;
  row.write([&](Real x) { return LOG ? x - most - term : exp(x - most) * term; });
}
