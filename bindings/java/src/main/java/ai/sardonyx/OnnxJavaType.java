package ai.sardonyx;

/** Element types. Java has no unsigned integers, so the wider unsigned types appear as signed. */
public enum OnnxJavaType {
  FLOAT(1, float.class, 4),
  DOUBLE(11, double.class, 8),
  INT8(3, byte.class, 1),
  INT16(5, short.class, 2),
  INT32(6, int.class, 4),
  INT64(7, long.class, 8),
  BOOL(9, boolean.class, 1),
  STRING(8, String.class, 0),
  UINT8(2, byte.class, 1),
  FLOAT16(10, short.class, 2),
  BFLOAT16(16, short.class, 2),
  UNKNOWN(0, Object.class, 0);

  /** The Java type that holds an element's bits. */
  public final Class<?> clazz;

  /** Bytes per element. */
  public final int size;

  final int onnxNumber;

  private static final OnnxJavaType[] ALL = values();

  OnnxJavaType(int onnxNumber, Class<?> clazz, int size) {
    this.onnxNumber = onnxNumber;
    this.clazz = clazz;
    this.size = size;
  }

  static OnnxJavaType of(int onnxNumber) {
    for (OnnxJavaType type : ALL) {
      if (type.onnxNumber == onnxNumber) {
        return type;
      }
    }
    return switch (onnxNumber) {
      case 4 -> INT16;
      case 12 -> INT32;
      case 13 -> INT64;
      default -> UNKNOWN;
    };
  }

  /** The first type that a class holds, or UNKNOWN. */
  public static OnnxJavaType mapFromClass(Class<?> clazz) {
    for (OnnxJavaType type : ALL) {
      if (type.clazz == clazz) {
        return type;
      }
    }
    return UNKNOWN;
  }
}
