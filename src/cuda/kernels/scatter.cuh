// Of several updates for one place the last must win, so there are three launches. One clears an owner for
// each run of elements in x, the next has each update claim its run, and the last picks the results.

#include "lookup.cuh"

enum { CLEAR, CLAIM, PICK };

KERNEL scatter(ARGS) {
  await_inputs();
  I item = thread_index();
  if (item >= a.count) return;
  if (PHASE == CLEAR) {
    a.owners[item] = -1;
  } else if (PHASE == CLAIM) {
    if (I offset; look_up(a, item * a.run.value, offset))
      atomicMax(a.owners + a.run.quotient(offset), i64(item));
  } else {
    const I at = item *= V;
    const I within = peel(item, a.run);
    const I owner = a.owners[item];
    emit(a, at, load<V>(owner < 0 ? a.x + at : a.updates + (owner * a.run.value + within)));
  }
}
