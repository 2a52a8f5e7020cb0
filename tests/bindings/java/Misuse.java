// Every wrong use ends in a Java exception, and the process goes on. It runs in a folder of the sample models.

import ai.sardonyx.*;
import java.nio.*;
import java.util.*;
import java.util.concurrent.*;

public class Misuse {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();

  public static void main(String[] arguments) throws Exception {
    badValues();
    useAfterClose();
    closeDuringRun();
    System.out.println("done");
  }

  static void expect(Class<? extends Exception> type, String cause, Callable<?> action) throws Exception {
    try {
      action.call();
    } catch (Exception error) {
      if (type.isInstance(error) && error.getMessage().contains(cause)) {
        return;
      }
      throw error;
    }
    throw new AssertionError("expected an error about: " + cause);
  }

  static void badValues() throws Exception {
    FloatBuffer two = FloatBuffer.allocate(2);
    expect(OrtException.class, "absent.onnx", () -> ENV.createSession("absent.onnx"));
    expect(OrtException.class, "model", () -> ENV.createSession(new byte[] {-1}));
    expect(OrtException.class, "does not fit", () -> OnnxTensor.createTensor(ENV, two, new long[] {3}));
    expect(OrtException.class, "does not fit", () -> OnnxTensor.createTensor(ENV, two, new long[] {-1, -2}));
    expect(OrtException.class, "does not fit", () -> OnnxTensor.createTensor(ENV, two, new long[] {Long.MIN_VALUE + 1, 2}));
    expect(OrtException.class, "ragged", () -> OnnxTensor.createTensor(ENV, new int[][] {{1}, {2, 3}}));
    expect(OrtException.class, "cannot hold", () -> OnnxTensor.createTensor(ENV, new char[1]));

    try (OrtSession session = ENV.createSession("scaled.onnx")) {
      expect(OrtException.class, "'z'", () -> session.run(Map.of("z", OnnxTensor.createTensor(ENV, 1f))));
      expect(OrtException.class, "'x' is missing", () -> session.run(Map.of()));
      expect(OrtException.class, "rank", () -> session.run(Map.of("x", OnnxTensor.createTensor(ENV, 1f))));

      // Neither the byte order nor the alignment of a direct buffer changes its numbers.
      for (ByteOrder order : List.of(ByteOrder.BIG_ENDIAN, ByteOrder.LITTLE_ENDIAN)) {
        FloatBuffer odd = ByteBuffer.allocateDirect(5).position(1).order(order).asFloatBuffer().put(0, 4);
        var result = session.run(Map.of("x", OnnxTensor.createTensor(ENV, odd, new long[] {1})));
        assert ((float[]) result.get(0).getValue())[0] == 8;
      }
    }
  }

  static void useAfterClose() throws Exception {
    OrtSession session = ENV.createSession("scaled.onnx");
    OnnxTensor input = OnnxTensor.createTensor(ENV, new float[] {1});
    OrtSession.Result result = session.run(Map.of("x", input));
    session.close();
    session.close();
    expect(IllegalStateException.class, "session is closed", () -> session.run(Map.of("x", input)));
    assert ((float[]) result.get(0).getValue())[0] == 2;
    result.close();
    expect(IllegalStateException.class, "value is closed", () -> result.get(0).getValue());
  }

  static void closeDuringRun() throws Exception {
    OrtSession session = ENV.createSession("counter.onnx");
    var options = new OrtSession.RunOptions();
    var trips = OnnxTensor.createTensor(ENV, Long.MAX_VALUE);
    var run = new FutureTask<>(() -> session.run(Map.of("trips", trips), options));
    var runner = new Thread(run);
    runner.start();
    while (Arrays.stream(runner.getStackTrace()).noneMatch(frame -> frame.getClassName().endsWith(".Native"))) {
      assert !run.isDone();
      Thread.sleep(1);
    }
    session.close();
    trips.close();
    options.setTerminate(true);
    expect(ExecutionException.class, "OrtException", run::get);
  }
}
