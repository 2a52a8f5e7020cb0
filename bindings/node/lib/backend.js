// onnxruntime-common's Backend and InferenceSessionHandler.
'use strict';

const addon = require('../bin/sardonyx.node');
const { fromAddon, toAddon, typeName } = require('./tensors.js');

const PROVIDER_SUFFIX = 'ExecutionProvider';

function listSupportedBackends() {
  return addon.providers().map((name) => ({ name: name.replace(PROVIDER_SUFFIX, '').toLowerCase(), bundled: true }));
}

/** Nested `extra` options as ONNX Runtime's configuration entries: [["session.key", "value"], ...]. */
function flatten(extra, prefix = '') {
  return Object.entries(extra).flatMap(([key, value]) =>
    typeof value === 'object' ? flatten(value, `${prefix}${key}.`) : [[prefix + key, `${value}`]],
  );
}

function toProvider(provider) {
  const { name, deviceId = 0 } = typeof provider === 'string' ? { name: provider } : provider;
  return [name.toUpperCase() + PROVIDER_SUFFIX, `${deviceId}`];
}

/** What is left out here is a tuning hint that changes nothing. */
function toAddonOptions(options) {
  if (options.externalData?.length) {
    throw new TypeError("'externalData' is not supported: keep the data beside the model's file");
  }
  return {
    threads: options.intraOpNumThreads ?? 0,
    optimize: options.graphOptimizationLevel !== 'disabled',
    providers: (options.executionProviders ?? []).map(toProvider),
    dimensions: Object.entries(options.freeDimensionOverrides ?? {}),
    entries: flatten(options.extra ?? {}),
    profilePrefix: options.enableProfiling ? (options.profileFilePrefix ?? 'onnxruntime_profile_') : undefined,
    savedModelPath: options.optimizedModelFilePath ?? '',
  };
}

function toMetadata({ name, isTensor, type, shape }) {
  return isTensor ? { name, isTensor, type: typeName(type), shape } : { name, isTensor };
}

class SessionHandler {
  #session;

  constructor(session) {
    this.#session = session;
    const [inputs, outputs] = addon.signature(session);
    this.inputMetadata = inputs.map(toMetadata);
    this.outputMetadata = outputs.map(toMetadata);
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
  }

  async run(feeds, fetches) {
    const inputNames = Object.keys(feeds);
    const outputNames = Object.keys(fetches);
    const inputs = inputNames.map((name) => toAddon(name, feeds[name]));
    const outputs = await addon.run(this.#session, inputNames, inputs, outputNames);
    const results = {};
    outputNames.forEach((name, index) => (results[name] = fromAddon(name, outputs[index], fetches[name])));
    return results;
  }

  /** Profiling starts when the session does, if its options say so. */
  startProfiling() {}

  endProfiling() {
    addon.endProfiling(this.#session);
  }

  /** Runs in progress finish first. */
  async dispose() {
    addon.release(this.#session);
  }
}

const backend = {
  async init() {},

  async createInferenceSessionHandler(pathOrBytes, options = {}) {
    return new SessionHandler(await addon.open(pathOrBytes, toAddonOptions(options)));
  },
};

module.exports = { backend, listSupportedBackends };
