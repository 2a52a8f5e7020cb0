// A client that works with either package, given the right import. It prints what it sees; tour.txt is what
// ONNX Runtime prints. It runs in a folder of the sample models.

import { readFileSync } from 'node:fs';
import { InferenceSession, Tensor } from 'sardonyx';

const show = (label, { type, dims, data }) => console.log(label, type, JSON.stringify(dims), data.join());
const echo = async (model, x) => show(model, (await (await InferenceSession.create(model)).run({ x })).y);

const options = { intraOpNumThreads: 1, executionProviders: ['cpu'], graphOptimizationLevel: 'basic' };
const session = await InferenceSession.create(readFileSync('arithmetic.onnx'), options);
console.log(JSON.stringify([session.inputNames, session.outputNames, session.inputMetadata[0]]));

const a = new Tensor('float32', [1, 2, 3, 4], [2, 2]);
for (const [name, tensor] of Object.entries(await session.run({ a, b: a }))) show(name, tensor);
console.log(Object.keys(await session.run({ a, b: a }, ['product'])).join());
const sum = new Tensor(new Float32Array(4), [2, 2]);
await session.run({ a, b: a }, { sum });
show('preallocated', sum);
await session.release();

await echo('strings.onnx', new Tensor(['', 'naïve']));
await echo('scalar.onnx', new Tensor('int64', [7], []));
await echo('bools.onnx', new Tensor([true, false]));
await echo('scaled.onnx', new Tensor(Float32Array.of(1, 2, 3).subarray(1)));
