// Tensors to and from the addon, where one is [ONNX element type, dims, elements].
'use strict';

const { Tensor } = require('onnxruntime-common');

/** Each type's name, its number in ONNX, and the array that holds it. */
const TYPES = [
  ['float32', 1, Float32Array],
  ['uint8', 2, Uint8Array],
  ['int8', 3, Int8Array],
  ['uint16', 4, Uint16Array],
  ['int16', 5, Int16Array],
  ['int32', 6, Int32Array],
  ['int64', 7, BigInt64Array],
  ['string', 8, Array],
  ['bool', 9, Uint8Array],
  ['float16', 10, Uint16Array],
  ['float64', 11, Float64Array],
  ['uint32', 12, Uint32Array],
  ['uint64', 13, BigUint64Array],
].map(([name, number, array]) => ({ name, number, array }));
const BY_NAME = new Map(TYPES.map((type) => [type.name, type]));
const BY_NUMBER = new Map(TYPES.map((type) => [type.number, type]));

/** Undefined for an element type that JavaScript has no array for. */
function typeName(number) {
  return BY_NUMBER.get(number)?.name;
}

function toAddon(name, tensor) {
  const type = BY_NAME.get(tensor?.type);
  if (type === undefined) {
    throw new TypeError(`input '${name}' must be a Tensor of one of these types: ${[...BY_NAME.keys()].join(', ')}`);
  }
  const { data, dims } = tensor;
  // Node-API may not know Float16Array.
  const elements = type.name === 'float16' ? new Uint16Array(data.buffer, data.byteOffset, data.length) : data;
  return [type.number, dims, elements];
}

/** The elements come as an ArrayBuffer or as strings. Fills `target` if there is one. */
function fromAddon(name, [number, dims, elements], target) {
  const type = BY_NUMBER.get(number);
  if (type === undefined) {
    throw new TypeError(`output '${name}' has ONNX's element type ${number}, which a Tensor cannot hold`);
  }
  const tensor = new Tensor(type.name, type.array === Array ? elements : new type.array(elements), dims);
  if (!target) return tensor;
  if (target.type !== tensor.type || `${target.dims}` !== `${dims}`) {
    throw new TypeError(
      `output '${name}' is ${tensor.type}[${dims}], but the tensor given for it is ${target.type}[${target.dims}]`,
    );
  }
  if (type.array === Array) elements.forEach((text, index) => (target.data[index] = text));
  else target.data.set(tensor.data);
  return target;
}

module.exports = { fromAddon, toAddon, typeName };
