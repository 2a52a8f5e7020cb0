// Only compiled, to show that the package's types are found and are not `any`.

import { InferenceSession, Tensor, listSupportedBackends } from 'sardonyx';

const session = await InferenceSession.create('model.onnx', { executionProviders: listSupportedBackends() });
const outputs = await session.run({ x: new Tensor(Float32Array.of(1)) });
export const dims: readonly number[] = outputs.y.dims;
// @ts-expect-error A feed is a Tensor.
await session.run({ x: 1 });
