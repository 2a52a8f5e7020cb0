// Each row of the result is a row of each part. `starts` has the column where each begins, and then the end.

KERNEL concat(ARGS) {
  await_inputs();
  if (thread_index() >= a.count) return;
  const I at = thread_index() * V;
  I row = at;
  const I column = peel(row, a.columns);
  int part = 0;
  while (column >= a.starts[part + 1]) ++part;
  emit(a, at,
       load<V>(a.parts[part] + (row * (a.starts[part + 1] - a.starts[part]) + column - a.starts[part])));
}
