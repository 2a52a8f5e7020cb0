package ai.sardonyx;

import java.util.Arrays;

/** The type and shape of a tensor. */
public final class TensorInfo implements ValueInfo {
  public final OnnxJavaType type;

  private final long[] shape;
  private final String[] names;

  TensorInfo(OnnxJavaType type, long[] shape, String[] names) {
    this.type = type;
    this.shape = shape;
    this.names = names;
  }

  /** A size that is not fixed is -1. */
  public long[] getShape() {
    return shape.clone();
  }

  /** An axis with no name has an empty one. */
  public String[] getDimensionNames() {
    return names.clone();
  }

  public boolean isScalar() {
    return shape.length == 0;
  }

  /** -1 if a size is not fixed. */
  public long getNumElements() {
    return Arrays.stream(shape).reduce(1, (count, size) -> count < 0 || size < 0 ? -1 : count * size);
  }

  @Override
  public String toString() {
    return type + Arrays.toString(shape);
  }
}
