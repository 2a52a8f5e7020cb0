// Registers Sardonyx as a back end of onnxruntime-common, and exports that package's interface.
'use strict';

const { registerBackend } = require('onnxruntime-common');
const { backend, listSupportedBackends } = require('./backend.js');

// Above onnxruntime-node's 100, so that Sardonyx is the one used if both get loaded.
const PRIORITY = 200;

for (const { name } of listSupportedBackends()) registerBackend(name, backend, PRIORITY);

// Node finds the names for `import` by reading this statement, so it has to keep this form.
module.exports = { listSupportedBackends, ...require('onnxruntime-common') };
