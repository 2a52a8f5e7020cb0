// Classifies a drawing of a digit.
// usage: npm install sardonyx-0.1.0.tgz && node classify.mjs examples/digits/digits.onnx

import { InferenceSession, Tensor } from 'sardonyx'; // was: from 'onnxruntime-node'

const drawing = `
  ..#####.
  .....##.
  .....#..
  ..#####.
  ...##...
  ...#....
  ..##....
  ..#.....`;
const pixels = Float32Array.from(drawing.replace(/\s/g, ''), (ink) => (ink === '#' ? 1 : 0));

const session = await InferenceSession.create(process.argv[2]);
const { digit } = await session.run({ pixels: new Tensor(pixels, [1, 8, 8]) });
console.log(`digit: ${digit.data[0]}`);
await session.release();
