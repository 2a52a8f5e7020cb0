package ai.sardonyx;

import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.function.Consumer;

/** Moves elements between Java's arrays and buffers, and bytes in the machine's order. */
final class Elements {
  private Elements() {}

  static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  /** Whether native code can read the buffer where it lies. */
  static boolean isReadableInPlace(Buffer buffer) {
    return buffer.isDirect() && (buffer instanceof ByteBuffer || order(buffer) == ByteOrder.nativeOrder());
  }

  /** Copies the rest of a buffer, and leaves its position alone. */
  static byte[] toBytes(Buffer source, int byteCount) {
    ByteBuffer target = wrap(new byte[byteCount]);
    if (source instanceof FloatBuffer floats) {
      target.asFloatBuffer().put(floats.duplicate());
    } else if (source instanceof LongBuffer longs) {
      target.asLongBuffer().put(longs.duplicate());
    } else if (source instanceof IntBuffer ints) {
      target.asIntBuffer().put(ints.duplicate());
    } else if (source instanceof DoubleBuffer doubles) {
      target.asDoubleBuffer().put(doubles.duplicate());
    } else if (source instanceof ShortBuffer shorts) {
      target.asShortBuffer().put(shorts.duplicate());
    } else {
      target.put(((ByteBuffer) source).duplicate());
    }
    return target.array();
  }

  /** Calls {@code visit} with each innermost array, in order. Throws unless the array has this shape. */
  static void forEachRow(Object array, long[] shape, int axis, Consumer<Object> visit) throws OrtException {
    if (array == null || Array.getLength(array) != shape[axis]) {
      throw new OrtException("the array is ragged: its rows differ in length");
    }
    if (axis == shape.length - 1) {
      visit.accept(array);
      return;
    }
    for (Object part : (Object[]) array) {
      forEachRow(part, shape, axis + 1, visit);
    }
  }

  /** Appends a flat array of primitives to the buffer. */
  static void write(Object row, OnnxJavaType type, ByteBuffer target) {
    int end = target.position() + Array.getLength(row) * type.size;
    switch (type) {
      case FLOAT -> target.asFloatBuffer().put((float[]) row);
      case DOUBLE -> target.asDoubleBuffer().put((double[]) row);
      case INT64 -> target.asLongBuffer().put((long[]) row);
      case INT32 -> target.asIntBuffer().put((int[]) row);
      case INT16 -> target.asShortBuffer().put((short[]) row);
      case BOOL -> {
        for (boolean value : (boolean[]) row) {
          target.put((byte) (value ? 1 : 0));
        }
      }
      default -> target.put((byte[]) row);
    }
    target.position(end);
  }

  /** Fills a flat array of primitives from the buffer. The 16-bit floats are widened to float. */
  static void read(ByteBuffer source, OnnxJavaType type, Object row) {
    int length = Array.getLength(row);
    int end = source.position() + length * type.size;
    switch (type) {
      case FLOAT -> source.asFloatBuffer().get((float[]) row);
      case DOUBLE -> source.asDoubleBuffer().get((double[]) row);
      case INT64 -> source.asLongBuffer().get((long[]) row);
      case INT32 -> source.asIntBuffer().get((int[]) row);
      case INT16 -> source.asShortBuffer().get((short[]) row);
      case BOOL -> {
        for (int i = 0; i < length; i++) {
          ((boolean[]) row)[i] = source.get() != 0;
        }
      }
      case FLOAT16, BFLOAT16 -> {
        for (int i = 0; i < length; i++) {
          ((float[]) row)[i] = widen(source.getShort(), type);
        }
      }
      default -> source.get((byte[]) row);
    }
    source.position(end);
  }

  private static float widen(short bits, OnnxJavaType type) {
    if (type == OnnxJavaType.BFLOAT16) {
      return Float.intBitsToFloat(bits << 16);
    }
    // Under float's exponent bias the same bits mean a number 2^112 times too small, subnormals included.
    int magnitude = (bits & 0x7FFF) << 13;
    boolean isFinite = (bits & 0x7C00) != 0x7C00;
    float value = Float.intBitsToFloat(isFinite ? magnitude : magnitude | 0x7F800000) * 0x1p112f;
    return bits < 0 ? -value : value;
  }

  private static ByteOrder order(Buffer buffer) {
    if (buffer instanceof FloatBuffer floats) {
      return floats.order();
    } else if (buffer instanceof LongBuffer longs) {
      return longs.order();
    } else if (buffer instanceof IntBuffer ints) {
      return ints.order();
    } else if (buffer instanceof DoubleBuffer doubles) {
      return doubles.order();
    }
    return ((ShortBuffer) buffer).order();
  }
}
