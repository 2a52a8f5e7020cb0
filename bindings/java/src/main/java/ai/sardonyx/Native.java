package ai.sardonyx;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** The JNI library. Text crosses as UTF-8 bytes, because JNI's own encoding is not quite UTF-8. */
final class Native {
  static {
    load("libsardonyx.so", "libsardonyx_jni.so");
  }

  private Native() {}

  static native byte[] version();

  static native byte[][] availableProviders();

  /** Either path may be null. */
  static native long newOptions(int threads, boolean optimize, byte[] profilePrefix, byte[] savedModelPath);

  static native void configure(long options, byte[] key, byte[] value) throws OrtException;

  static native void overrideDimension(long options, byte[] name, long size);

  static native void addInitializer(long options, byte[] name, OnnxTensor tensor) throws OrtException;

  static native void addProvider(long options, byte[] name, int device);

  static native void freeOptions(long options);

  static native long open(byte[] pathOrModel, boolean isPath, long options) throws OrtException;

  static native void close(long session);

  /** The inputs, the overridable initializers and the outputs. */
  static native NodeInfo[][] signature(long session);

  /** The five texts of {@link OnnxModelMetadata} and its version, then each custom key and value. */
  static native byte[][] metadata(long session);

  /** Inputs that are null are not fed. The flag, from {@link #setFlag}, may be null. */
  static native OnnxValue[] run(long session, OnnxTensor[] inputs, int[] outputs, ByteBuffer cancelFlag)
      throws OrtException;

  static native void setFlag(ByteBuffer flag, boolean value);

  static native byte[] endProfiling(long session) throws OrtException;

  static byte[] encode(String text) {
    return text == null ? null : text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static String[] decode(byte[][] texts) {
    return Arrays.stream(texts).map(Native::decode).toArray(String[]::new);
  }

  /** A library can be loaded only from a file, which can go as soon as it is mapped. */
  private static void load(String... names) {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    try {
      Path folder = Files.createTempDirectory("sardonyx");
      try {
        for (String name : names) {
          loadResource("native/" + platform + "/" + name, folder.resolve(name));
        }
      } finally {
        Files.delete(folder);
      }
    } catch (IOException error) {
      throw new UncheckedIOException("cannot unpack Sardonyx's native libraries", error);
    }
  }

  private static void loadResource(String resource, Path file) throws IOException {
    try (InputStream library = Native.class.getResourceAsStream(resource)) {
      if (library == null) {
        throw new UnsatisfiedLinkError("this jar has no " + resource);
      }
      Files.copy(library, file);
      System.load(file.toAbsolutePath().toString());
    } finally {
      Files.deleteIfExists(file);
    }
  }
}
