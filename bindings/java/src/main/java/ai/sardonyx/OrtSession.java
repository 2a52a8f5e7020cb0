package ai.sardonyx;

import java.nio.ByteBuffer;
import java.util.AbstractMap.SimpleImmutableEntry;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/** A loaded model. Any number of threads may run it at once, and a run in progress survives {@link #close}. */
public final class OrtSession implements AutoCloseable {
  private final SessionHandle handle;
  private final Map<String, NodeInfo> inputInfo;
  private final Map<String, NodeInfo> outputInfo;
  private final Map<String, Integer> inputIndices = new HashMap<>();
  private final Map<String, Integer> outputIndices = new HashMap<>();
  private final List<String> allOutputNames;
  private final int[] allOutputs;

  OrtSession(SessionHandle handle) throws OrtException {
    this.handle = handle;
    NodeInfo[][] signature = handle.use(Native::signature);
    inputInfo = register(signature[0], 0, inputIndices);
    register(signature[1], signature[0].length, inputIndices);
    outputInfo = register(signature[2], 0, outputIndices);
    allOutputNames = List.copyOf(outputInfo.keySet());
    allOutputs = allOutputNames.stream().mapToInt(outputIndices::get).toArray();
  }

  public Result run(Map<String, ? extends OnnxTensor> inputs) throws OrtException {
    return run(inputs, (RunOptions) null);
  }

  public Result run(Map<String, ? extends OnnxTensor> inputs, RunOptions options) throws OrtException {
    return new Result(allOutputNames, execute(inputs, allOutputs, options));
  }

  public Result run(Map<String, ? extends OnnxTensor> inputs, Set<String> outputs) throws OrtException {
    return run(inputs, outputs, null);
  }

  /** Gives the named outputs, in the set's order. */
  public Result run(Map<String, ? extends OnnxTensor> inputs, Set<String> outputs, RunOptions options)
      throws OrtException {
    List<String> names = List.copyOf(outputs);
    int[] indices = new int[names.size()];
    for (int i = 0; i < indices.length; i++) {
      indices[i] = indexOf(names.get(i), outputIndices, "output");
    }
    return new Result(names, execute(inputs, indices, options));
  }

  public long getNumInputs() {
    return inputInfo.size();
  }

  public long getNumOutputs() {
    return outputInfo.size();
  }

  public Set<String> getInputNames() {
    return inputInfo.keySet();
  }

  public Set<String> getOutputNames() {
    return outputInfo.keySet();
  }

  public Map<String, NodeInfo> getInputInfo() throws OrtException {
    return inputInfo;
  }

  public Map<String, NodeInfo> getOutputInfo() throws OrtException {
    return outputInfo;
  }

  public OnnxModelMetadata getMetadata() throws OrtException {
    return new OnnxModelMetadata(Native.decode(handle.use(Native::metadata)));
  }

  /** Writes the profile as a Chrome trace. Returns its path, which is empty if there is none. */
  public String endProfiling() throws OrtException {
    return Native.decode(handle.use(Native::endProfiling));
  }

  @Override
  public void close() throws OrtException {
    handle.close();
  }

  private OnnxValue[] execute(Map<String, ? extends OnnxTensor> inputs, int[] outputs, RunOptions options)
      throws OrtException {
    OnnxTensor[] tensors = new OnnxTensor[inputIndices.size()];
    for (var input : inputs.entrySet()) {
      tensors[indexOf(input.getKey(), inputIndices, "input")] = input.getValue().checkOpen();
    }
    return handle.use(session -> Native.run(session, tensors, outputs, options == null ? null : options.flag));
  }

  private static Map<String, NodeInfo> register(NodeInfo[] nodes, int first, Map<String, Integer> indices) {
    Map<String, NodeInfo> byName = new LinkedHashMap<>();
    for (int i = 0; i < nodes.length; i++) {
      byName.put(nodes[i].getName(), nodes[i]);
      indices.put(nodes[i].getName(), first + i);
    }
    return Collections.unmodifiableMap(byName);
  }

  private static int indexOf(String name, Map<String, Integer> indices, String role) throws OrtException {
    Integer index = indices.get(name);
    if (index == null) {
      throw new OrtException("the model has no " + role + " named '" + name + "', only " + indices.keySet());
    }
    return index;
  }

  /** Options for loading a model. */
  public static class SessionOptions extends Options {
    public enum OptLevel {
      NO_OPT,
      BASIC_OPT,
      EXTENDED_OPT,
      LAYOUT_OPT,
      ALL_OPT
    }

    public enum ExecutionMode {
      SEQUENTIAL,
      PARALLEL
    }
  }

  /** Options for a run. */
  public static final class RunOptions implements AutoCloseable {
    private final ByteBuffer flag = ByteBuffer.allocateDirect(1);

    public RunOptions() throws OrtException {}

    /** Set it, from any thread, to end every run that has these options in an exception. */
    public void setTerminate(boolean terminate) throws OrtException {
      Native.setFlag(flag, terminate);
    }

    // Hints that change nothing here.

    public void setLogLevel(OrtLoggingLevel level) throws OrtException {}

    public void setRunTag(String tag) throws OrtException {}

    public void addRunConfigEntry(String key, String value) throws OrtException {}

    @Override
    public void close() {}
  }

  /** The outputs of one run. An optional that is empty is null. */
  public static final class Result implements AutoCloseable, Iterable<Map.Entry<String, OnnxValue>> {
    private final List<String> names;
    private final OnnxValue[] values;

    private Result(List<String> names, OnnxValue[] values) {
      this.names = names;
      this.values = values;
    }

    public int size() {
      return values.length;
    }

    public OnnxValue get(int index) {
      return values[index];
    }

    public Optional<OnnxValue> get(String name) {
      int index = names.indexOf(name);
      return Optional.ofNullable(index < 0 ? null : values[index]);
    }

    @Override
    public Iterator<Map.Entry<String, OnnxValue>> iterator() {
      return IntStream.range(0, values.length)
          .<Map.Entry<String, OnnxValue>>mapToObj(i -> new SimpleImmutableEntry<>(names.get(i), values[i]))
          .iterator();
    }

    @Override
    public void close() {
      for (OnnxValue value : values) {
        if (value != null) {
          value.close();
        }
      }
    }
  }
}
