// Classifies a drawing of a digit.
// usage: java -cp sardonyx-0.1.0.jar Classify.java examples/digits/digits.onnx

import ai.sardonyx.*; // was: import ai.onnxruntime.*;
import java.nio.FloatBuffer;
import java.util.Map;

public class Classify {
  static final String DRAWING =
      """
      ..#####.
      .....##.
      .....#..
      ..#####.
      ...##...
      ...#....
      ..##....
      ..#.....
      """;

  public static void main(String[] arguments) throws OrtException {
    FloatBuffer pixels = FloatBuffer.allocate(64);
    DRAWING.replace("\n", "").chars().forEach(ink -> pixels.put(ink == '#' ? 1 : 0));

    OrtEnvironment env = OrtEnvironment.getEnvironment();
    try (OrtSession session = env.createSession(arguments[0]);
        OnnxTensor input = OnnxTensor.createTensor(env, pixels.rewind(), new long[] {1, 8, 8});
        OrtSession.Result result = session.run(Map.of("pixels", input))) {
      long[] digits = (long[]) result.get("digit").get().getValue();
      System.out.println("digit: " + digits[0]);
    }
  }
}
