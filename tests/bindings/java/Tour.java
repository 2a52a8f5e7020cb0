// A client that works with either jar, given the right import. It prints what it sees; tour.txt is what ONNX
// Runtime prints. It runs in a folder of the sample models.

import ai.sardonyx.*;
import java.nio.*;
import java.nio.file.*;
import java.util.*;

public class Tour {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);

  public static void main(String[] arguments) throws Exception {
    describe();
    tensors();
    directBuffers();
    containers();
  }

  static void show(String label, Object... values) {
    System.out.println(label + " " + Arrays.deepToString(values));
  }

  static Object echo(String model, OnnxTensor input) throws OrtException {
    try (input;
        OrtSession session = ENV.createSession(model);
        OrtSession.Result result = session.run(Map.of("x", input))) {
      return result.get(0).getValue();
    }
  }

  static void describe() throws Exception {
    var options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(1);
    options.setOptimizationLevel(OrtSession.SessionOptions.OptLevel.BASIC_OPT);
    options.addConfigEntry("session.intra_op.allow_spinning", "0");
    try (OrtSession session = ENV.createSession(Files.readAllBytes(Path.of("arithmetic.onnx")), options)) {
      show("names", session.getInputNames(), session.getOutputNames(), session.getNumInputs());
      var info = (TensorInfo) session.getInputInfo().get("a").getInfo();
      show("input", info.type, info.getShape(), info.getDimensionNames());
      show("metadata", session.getMetadata().getGraphName(), session.getMetadata().getCustomMetadata());

      OnnxTensor a = OnnxTensor.createTensor(ENV, new float[][] {{1, 2}, {3, 4}});
      for (var output : session.run(Map.of("a", a, "b", a))) {
        show(output.getKey(), output.getValue().getValue());
      }
      var product = (OnnxTensor) session.run(Map.of("a", a, "b", a), Set.of("product")).get("product").get();
      show("product", product.getInfo().getShape(), product.getFloatBuffer().get(3), product.getLongBuffer());
      try {
        session.run(Map.of("a", a, "b", OnnxTensor.createTensor(ENV, new long[][] {{1, 2}})));
      } catch (OrtException error) {
        show("error", error.getCode());
      }
    }
  }

  static void tensors() throws OrtException {
    show("strings", echo("strings.onnx", OnnxTensor.createTensor(ENV, new String[] {"", "na\u00efve"})));
    show("scalar", echo("scalar.onnx", OnnxTensor.createTensor(ENV, 7L)));
    show("bools", echo("bools.onnx", OnnxTensor.createTensor(ENV, new boolean[] {true, false})));
    ShortBuffer halves = ShortBuffer.wrap(new short[] {0x3E00, (short) 0xFC00, 1, 0x7E00});
    show("halves", echo("halves.onnx", OnnxTensor.createTensor(ENV, halves, new long[] {4}, OnnxJavaType.FLOAT16)));
    FloatBuffer rest = FloatBuffer.wrap(new float[] {1, 2, 3}).position(1);
    show("rest", echo("scaled.onnx", OnnxTensor.createTensor(ENV, rest, new long[] {2})));
  }

  static void directBuffers() throws OrtException {
    FloatBuffer buffer = ByteBuffer.allocateDirect(8).order(ByteOrder.nativeOrder()).asFloatBuffer();
    OnnxTensor tensor = OnnxTensor.createTensor(ENV, buffer, new long[] {2});
    buffer.put(1, 21);
    show("shared", echo("scaled.onnx", tensor));
  }

  static void containers() throws OrtException {
    try (OrtSession session = ENV.createSession("classifier.onnx")) {
      var declared = (SequenceInfo) session.getOutputInfo().get("chances").getInfo();
      show("declared", declared.sequenceOfMaps, declared.mapInfo.keyType, declared.mapInfo.valueType);
      OnnxTensor scores = OnnxTensor.createTensor(ENV, new float[][] {{1, 2}, {3, 4}});
      for (OnnxValue row : ((OnnxSequence) session.run(Map.of("scores", scores)).get(0)).getValue()) {
        show("row", new TreeMap<Object, Object>(((OnnxMap) row).getValue()));
      }
    }
  }
}
