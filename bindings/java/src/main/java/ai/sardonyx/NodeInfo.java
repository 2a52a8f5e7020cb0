package ai.sardonyx;

/** An input or output, as the model declares it. */
public final class NodeInfo {
  private final String name;
  private final ValueInfo info;

  /** Called from native code. The key type is zero unless it is a map, or a sequence of them. */
  NodeInfo(byte[] name, boolean isSequence, int keyType, int elementType, long[] shape, byte[][] axisNames) {
    OnnxJavaType type = OnnxJavaType.of(elementType);
    ValueInfo item =
        keyType == 0
            ? new TensorInfo(type, shape, Native.decode(axisNames))
            : new MapInfo(OnnxJavaType.of(keyType), type);
    this.name = Native.decode(name);
    this.info = isSequence ? new SequenceInfo(item) : item;
  }

  public String getName() {
    return name;
  }

  public ValueInfo getInfo() {
    return info;
  }

  @Override
  public String toString() {
    return name + ": " + info;
  }
}
