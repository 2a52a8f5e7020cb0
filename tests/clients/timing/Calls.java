// usage: Calls MODEL SIZE...    Prints the median microseconds of a call. See time_bindings.py.

import ai.sardonyx.*;
import java.nio.*;
import java.util.*;

public class Calls {
  public static void main(String[] arguments) throws OrtException {
    long[] shape = Arrays.stream(arguments).skip(1).mapToLong(Long::parseLong).toArray();
    int count = (int) Arrays.stream(shape).reduce(1, Math::multiplyExact);
    FloatBuffer data = ByteBuffer.allocateDirect(4 * count).order(ByteOrder.nativeOrder()).asFloatBuffer();
    for (int i = 0; i < count; i++) {
      data.put(i, 0.5f);
    }
    var env = OrtEnvironment.getEnvironment();
    var options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(2);
    List<Long> times = new ArrayList<>();
    try (var session = env.createSession(arguments[0], options)) {
      for (long end = System.nanoTime() + 1_500_000_000; System.nanoTime() < end; ) {
        long start = System.nanoTime();
        try (var input = OnnxTensor.createTensor(env, data, shape);
            var result = session.run(Map.of("input", input))) {
          result.get(0).getValue();
        }
        times.add(System.nanoTime() - start);
      }
    }
    Collections.sort(times);
    System.out.println(times.get(times.size() / 2) / 1e3);
  }
}
