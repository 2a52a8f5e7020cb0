// What the package promises beyond onnxruntime-node's interface. It runs in a folder of the sample models.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { InferenceSession, Tensor } from 'sardonyx';

const floats = (...numbers) => new Tensor(Float32Array.from(numbers));
const trips = (count) => ({ trips: new Tensor('int64', [count], []) });

test('bad models and inputs reject with the cause, and the session goes on', async () => {
  await assert.rejects(InferenceSession.create('absent.onnx'), /absent\.onnx/);
  await assert.rejects(InferenceSession.create('scaled.onnx', { executionProviders: ['coreml'] }), /coreml/);
  const ortFormat = { extra: { session: { load_model_format: 'ORT' } } };
  await assert.rejects(InferenceSession.create('scaled.onnx', ortFormat), /\.ort format/);
  const session = await InferenceSession.create('scaled.onnx');
  await assert.rejects(session.run({ x: [1] }), /'x' must be a Tensor/);
  await assert.rejects(session.run({ x: new Tensor('float64', [1]) }), /'x'.*double/);
  await assert.rejects(session.run({ x: floats(1), z: floats(1) }), /'z'/);
  await assert.rejects(session.run({ x: { type: 'float32', dims: [9], data: new Float32Array(1) } }), /1 elements/);
  await assert.rejects(session.run({ x: { type: 'float32', dims: [1], data: [1] } }), /not a typed array/);
  await assert.rejects(session.run({ x: floats(1) }, { y: floats(0, 0) }), /tensor given for it/);
  assert.deepEqual([...(await session.run({ x: floats(4) })).y.data], [8]);
});

test('an output that is not a tensor is named', async () => {
  const session = await InferenceSession.create('classifier.onnx');
  await assert.rejects(session.run({ scores: floats(1, 2).reshape([1, 2]) }), /'chances' is a sequence/);
});

test('16-bit floats keep their bits', async () => {
  const session = await InferenceSession.create('halves.onnx');
  const { y } = await session.run({ x: new Tensor('float16', Uint16Array.of(0x3e00)) });
  assert.equal(new Uint16Array(y.data.buffer)[0], 0x3e00);
});

test('a run survives the release of its session and the loss of its input', async () => {
  const session = await InferenceSession.create('scaled.onnx');
  const x = new Tensor(new Float32Array(1 << 20).fill(1));
  const running = session.run({ x });
  structuredClone(x.data.buffer, { transfer: [x.data.buffer] });
  await session.release();
  assert.equal((await running).y.data.at(-1), 2);
  await assert.rejects(session.run({ x: floats(1) }), /released/);
});

test('a long run leaves the event loop free', async () => {
  const session = await InferenceSession.create('counter.onnx');
  let turns = 0;
  const timer = setInterval(() => turns++, 1);
  await session.run(trips(1_000_000));
  clearInterval(timer);
  assert.ok(turns > 0);
});

test('a loop of quick runs lets timers fire', async () => {
  const session = await InferenceSession.create('scaled.onnx');
  let fired = false;
  setTimeout(() => (fired = true), 50);
  while (!fired) await session.run({ x: floats(1) });
});

test('profiling writes a trace', async () => {
  const session = await InferenceSession.create('scaled.onnx', { enableProfiling: true, profileFilePrefix: 'trace' });
  await session.run({ x: floats(1) });
  session.endProfiling();
  assert.ok(readdirSync('.').some((name) => /^trace_.*json$/.test(name)));
});

test('worker threads use it too', async () => {
  const source = `
    const { InferenceSession, Tensor } = require('sardonyx');
    InferenceSession.create('scaled.onnx')
      .then((session) => session.run({ x: new Tensor(Float32Array.of(3)) }))
      .then(({ y }) => require('node:worker_threads').parentPort.postMessage(y.data[0]));`;
  assert.deepEqual(await once(new Worker(source, { eval: true }), 'message'), [6]);
});
