package ai.sardonyx;

import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;

/**
 * A dense array. One that is made from a direct buffer in the machine's byte order reads that buffer at each
 * run, with no copy. Any other source is copied.
 */
public final class OnnxTensor extends OnnxValue {
  // Native code reads these three.
  private final int onnxType;
  private final long[] shape;

  /** A direct Buffer, a byte[], or a byte[][] of UTF-8 strings. */
  private final Object data;

  OnnxTensor(int onnxType, long[] shape, Object data) {
    this.onnxType = onnxType;
    this.shape = shape;
    this.data = data;
  }

  /** From a boxed number, a string, or a rectangular array of primitives or strings of any rank. */
  public static OnnxTensor createTensor(OrtEnvironment env, Object values) throws OrtException {
    Class<?> element = values.getClass();
    int rank = 0;
    for (; element.isArray(); element = element.getComponentType()) {
      rank++;
    }
    if (rank == 0) {
      Object one = Array.newInstance(MethodType.methodType(element).unwrap().returnType(), 1);
      Array.set(one, 0, values);
      OnnxTensor flat = createTensor(env, one);
      return new OnnxTensor(flat.onnxType, new long[0], flat.data);
    }
    OnnxJavaType type = OnnxJavaType.mapFromClass(element);
    if (type == OnnxJavaType.UNKNOWN) {
      throw new OrtException("a tensor cannot hold " + element.getName());
    }
    return fromArray(values, type, shapeOf(values, rank));
  }

  public static OnnxTensor createTensor(OrtEnvironment env, String[] strings, long[] shape) throws OrtException {
    expectCount(shape, strings.length, 1);
    return new OnnxTensor(OnnxJavaType.STRING.onnxNumber, shape.clone(), createTensor(env, strings).data);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, FloatBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.FLOAT);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, DoubleBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.DOUBLE);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, LongBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.INT64);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, IntBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.INT32);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, ShortBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.INT16);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, ByteBuffer data, long[] shape) throws OrtException {
    return fromBuffer(data, shape, OnnxJavaType.INT8);
  }

  /** From the bits of a 16-bit type. */
  public static OnnxTensor createTensor(OrtEnvironment env, ShortBuffer data, long[] shape, OnnxJavaType type)
      throws OrtException {
    if (type.size != Short.BYTES) {
      throw new OrtException("a ShortBuffer cannot hold " + type);
    }
    return fromBuffer(data, shape, type);
  }

  /** From the bytes of any numeric type, in the machine's order. */
  public static OnnxTensor createTensor(OrtEnvironment env, ByteBuffer data, long[] shape, OnnxJavaType type)
      throws OrtException {
    if (type.size == 0) {
      throw new OrtException("a ByteBuffer cannot hold " + type);
    }
    return fromBuffer(data, shape, type);
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_TENSOR;
  }

  @Override
  public TensorInfo getInfo() {
    String[] names = new String[shape.length];
    Arrays.fill(names, "");
    return new TensorInfo(type(), shape, names);
  }

  /** A boxed number or a string for a scalar, else an array of the tensor's rank. Half floats become floats. */
  @Override
  public Object getValue() throws OrtException {
    OnnxJavaType type = type();
    if (type == OnnxJavaType.UNKNOWN) {
      throw new OrtException("Java has no type for ONNX's element type " + onnxType + "; use getByteBuffer");
    }
    long[] sizes = shape.length == 0 ? new long[] {1} : shape;
    int[] lengths = new int[sizes.length];
    Arrays.setAll(lengths, axis -> Math.toIntExact(sizes[axis]));
    Object array = Array.newInstance(isHalf() ? float.class : type.clazz, lengths);
    if (checkOpen().data instanceof byte[][] strings) {
      Iterator<byte[]> next = Arrays.asList(strings).iterator();
      Elements.forEachRow(array, sizes, 0, row -> Arrays.setAll((String[]) row, i -> Native.decode(next.next())));
    } else {
      ByteBuffer source = Elements.wrap(bytes());
      Elements.forEachRow(array, sizes, 0, row -> Elements.read(source, type, row));
    }
    return shape.length == 0 ? Array.get(array, 0) : array;
  }

  // Each of these gives a copy of the elements, or null if they are of another type.

  public ByteBuffer getByteBuffer() {
    return type() == OnnxJavaType.STRING ? null : Elements.wrap(bytes().clone());
  }

  public FloatBuffer getFloatBuffer() {
    return type() == OnnxJavaType.FLOAT || isHalf() ? FloatBuffer.wrap(fill(new float[count()], type())) : null;
  }

  public DoubleBuffer getDoubleBuffer() {
    return type() == OnnxJavaType.DOUBLE ? DoubleBuffer.wrap(fill(new double[count()], type())) : null;
  }

  public LongBuffer getLongBuffer() {
    return type() == OnnxJavaType.INT64 ? LongBuffer.wrap(fill(new long[count()], type())) : null;
  }

  public IntBuffer getIntBuffer() {
    return type() == OnnxJavaType.INT32 ? IntBuffer.wrap(fill(new int[count()], type())) : null;
  }

  public ShortBuffer getShortBuffer() {
    return type().size == Short.BYTES ? ShortBuffer.wrap(fill(new short[count()], OnnxJavaType.INT16)) : null;
  }

  @Override
  public String toString() {
    return "OnnxTensor(" + getInfo() + ")";
  }

  OnnxTensor checkOpen() {
    expectOpen();
    return this;
  }

  private OnnxJavaType type() {
    return OnnxJavaType.of(onnxType);
  }

  private boolean isHalf() {
    return type() == OnnxJavaType.FLOAT16 || type() == OnnxJavaType.BFLOAT16;
  }

  private int count() {
    return (int) elementCount(shape);
  }

  private byte[] bytes() {
    expectOpen();
    return data instanceof Buffer buffer ? Elements.toBytes(buffer, count() * type().size) : (byte[]) data;
  }

  private <T> T fill(T array, OnnxJavaType type) {
    Elements.read(Elements.wrap(bytes()), type, array);
    return array;
  }

  private static OnnxTensor fromBuffer(Buffer buffer, long[] shape, OnnxJavaType type) throws OrtException {
    long[] sizes = shape.clone();
    Buffer rest = buffer.slice();
    expectCount(sizes, rest.remaining(), rest instanceof ByteBuffer ? type.size : 1);
    boolean isShared = Elements.isReadableInPlace(rest);
    return new OnnxTensor(type.onnxNumber, sizes, isShared ? rest : Elements.toBytes(rest, byteCount(sizes, type)));
  }

  private static OnnxTensor fromArray(Object array, OnnxJavaType type, long[] shape) throws OrtException {
    if (type == OnnxJavaType.STRING) {
      List<byte[]> strings = new ArrayList<>();
      Elements.forEachRow(array, shape, 0, row -> List.of((String[]) row).forEach(s -> strings.add(Native.encode(s))));
      return new OnnxTensor(type.onnxNumber, shape, strings.toArray(new byte[0][]));
    }
    ByteBuffer target = Elements.wrap(new byte[byteCount(shape, type)]);
    Elements.forEachRow(array, shape, 0, row -> Elements.write(row, type, target));
    return new OnnxTensor(type.onnxNumber, shape, target.array());
  }

  /** The shape that the first rows suggest. */
  private static long[] shapeOf(Object array, int rank) {
    long[] shape = new long[rank];
    Object part = array;
    for (int axis = 0; axis < rank && part != null; axis++) {
      shape[axis] = Array.getLength(part);
      part = axis + 1 < rank && shape[axis] > 0 ? ((Object[]) part)[0] : null;
    }
    return shape;
  }

  /** As a double, which cannot overflow and is exact wherever a Java array is large enough. */
  private static double elementCount(long[] shape) {
    double count = 1;
    for (long size : shape) {
      count *= size < 0 ? Double.NaN : size;
    }
    return count;
  }

  private static void expectCount(long[] shape, int given, int perElement) throws OrtException {
    if (elementCount(shape) * perElement != given) {
      throw new OrtException("the shape " + Arrays.toString(shape) + " does not fit " + given + " items");
    }
  }

  private static int byteCount(long[] shape, OnnxJavaType type) throws OrtException {
    double bytes = elementCount(shape) * type.size;
    if (bytes > Integer.MAX_VALUE) {
      throw new OrtException("a tensor over 2 GiB must be given as a direct buffer");
    }
    return (int) bytes;
  }
}
