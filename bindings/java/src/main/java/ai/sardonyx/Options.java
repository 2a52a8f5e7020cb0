package ai.sardonyx;

import java.util.LinkedHashMap;
import java.util.Map;

/** The methods of {@link OrtSession.SessionOptions}, which is nested there as it is in ONNX Runtime. */
public abstract class Options implements AutoCloseable {
  private final Map<String, String> entries = new LinkedHashMap<>();
  private final Map<String, Long> dimensions = new LinkedHashMap<>();
  private final Map<String, OnnxTensor> initializers = new LinkedHashMap<>();
  private final Map<OrtProvider, Integer> devices = new LinkedHashMap<>();
  private int threads;
  private boolean optimize = true;
  private String profilePrefix;
  private String savedModelPath;

  Options() {}

  /** The most threads that one run uses. Zero means every core that the process may use. */
  public void setIntraOpNumThreads(int count) throws OrtException {
    threads = Math.max(count, 0);
  }

  /** {@code NO_OPT} runs the graph as it is written. Every other level optimizes fully. */
  public void setOptimizationLevel(OrtSession.SessionOptions.OptLevel level) throws OrtException {
    optimize = level != OrtSession.SessionOptions.OptLevel.NO_OPT;
  }

  /** Where to write the model as one ONNX file. Its graph is written as it was given. */
  public void setOptimizedModelFilePath(String path) throws OrtException {
    savedModelPath = path;
  }

  /** Records every step until {@link OrtSession#endProfiling}. */
  public void enableProfiling(String filePrefix) throws OrtException {
    profilePrefix = filePrefix;
  }

  public void disableProfiling() throws OrtException {
    profilePrefix = null;
  }

  /** Fixes every input axis of this name to a size. */
  public void setSymbolicDimensionValue(String name, long size) throws OrtException {
    dimensions.put(name, size);
  }

  /** Replaces the model's initializer of this name. A session copies it when it loads. */
  public void addInitializer(String name, OnnxTensor tensor) throws OrtException {
    initializers.put(name, tensor);
  }

  public void addConfigEntry(String key, String value) throws OrtException {
    entries.put(key, value);
  }

  public Map<String, String> getConfigEntries() {
    return Map.copyOf(entries);
  }

  public void addCPU(boolean useArena) throws OrtException {
    devices.put(OrtProvider.CPU, 0);
  }

  public void addCUDA() throws OrtException {
    addCUDA(0);
  }

  /** Throws if CUDA cannot run here. */
  public void addCUDA(int device) throws OrtException {
    if (!OrtEnvironment.getAvailableProviders().contains(OrtProvider.CUDA)) {
      throw new OrtException(OrtException.OrtErrorCode.ORT_EP_FAIL, "the CUDA provider is not available");
    }
    devices.put(OrtProvider.CUDA, device);
  }

  /** Always throws. */
  public void registerCustomOpLibrary(String path) throws OrtException {
    throw new OrtException(
        OrtException.OrtErrorCode.ORT_NOT_IMPLEMENTED,
        "cannot load '" + path + "': custom-operator libraries are not supported");
  }

  // Hints that change nothing here.

  public void setInterOpNumThreads(int count) throws OrtException {}

  public void setExecutionMode(OrtSession.SessionOptions.ExecutionMode mode) throws OrtException {}

  public void setCPUArenaAllocator(boolean enabled) throws OrtException {}

  public void setMemoryPatternOptimization(boolean enabled) throws OrtException {}

  public void setDeterministicCompute(boolean enabled) throws OrtException {}

  public void disablePerSessionThreads() throws OrtException {}

  public void setLoggerId(String id) throws OrtException {}

  public void setSessionLogLevel(OrtLoggingLevel level) throws OrtException {}

  public void setSessionLogVerbosityLevel(int level) throws OrtException {}

  @Override
  public void close() {}

  SessionHandle open(byte[] pathOrModel, boolean isPath) throws OrtException {
    long options =
        Native.newOptions(threads, optimize, Native.encode(profilePrefix), Native.encode(savedModelPath));
    try {
      for (var entry : entries.entrySet()) {
        Native.configure(options, Native.encode(entry.getKey()), Native.encode(entry.getValue()));
      }
      for (var entry : initializers.entrySet()) {
        Native.addInitializer(options, Native.encode(entry.getKey()), entry.getValue().checkOpen());
      }
      dimensions.forEach((name, size) -> Native.overrideDimension(options, Native.encode(name), size));
      devices.forEach((provider, device) -> Native.addProvider(options, Native.encode(provider.getName()), device));
      return new SessionHandle(Native.open(pathOrModel, isPath, options));
    } finally {
      Native.freeOptions(options);
    }
  }
}
