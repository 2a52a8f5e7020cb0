package ai.sardonyx;

/** A tensor, sequence or map. Closing one is optional: it holds no native memory. */
public abstract sealed class OnnxValue implements AutoCloseable permits OnnxTensor, OnnxSequence, OnnxMap {
  /** The kinds of value. */
  public enum OnnxValueType {
    ONNX_TYPE_TENSOR,
    ONNX_TYPE_SEQUENCE,
    ONNX_TYPE_MAP
  }

  private boolean closed;

  public abstract OnnxValueType getType();

  public abstract ValueInfo getInfo();

  /** The contents as plain Java objects. */
  public abstract Object getValue() throws OrtException;

  public final boolean isClosed() {
    return closed;
  }

  @Override
  public final void close() {
    closed = true;
  }

  final void expectOpen() {
    if (closed) {
      throw new IllegalStateException("the value is closed");
    }
  }
}
