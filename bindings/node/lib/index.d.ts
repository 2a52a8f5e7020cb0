export * from 'onnxruntime-common';

/** The execution providers that can run on this machine, such as "cpu". */
export declare function listSupportedBackends(): Array<{ name: string; bundled: boolean }>;
