// usage: calls.mjs PACKAGE MODEL SIZE...    Prints the median microseconds of a call. See time_bindings.py.

const [name, model, ...sizes] = process.argv.slice(2);
const { InferenceSession, Tensor } = await import(name);
const shape = sizes.map(Number);
const data = new Float32Array(shape.reduce((count, size) => count * size)).fill(0.5);
const session = await InferenceSession.create(model, { intraOpNumThreads: 2 });

const times = [];
for (const end = performance.now() + 1000; performance.now() < end; ) {
  const start = performance.now();
  await session.run({ input: new Tensor(data, shape) });
  times.push(performance.now() - start);
}
console.log(times.sort((a, b) => a - b)[times.length >> 1] * 1e3);
