package ai.sardonyx;

import java.util.EnumSet;
import java.util.List;
import java.util.Objects;

/** Opens sessions. There is one for the process, and it holds nothing. */
public final class OrtEnvironment implements AutoCloseable {
  private static final OrtEnvironment INSTANCE = new OrtEnvironment();

  private OrtEnvironment() {}

  public static OrtEnvironment getEnvironment() {
    return INSTANCE;
  }

  public static OrtEnvironment getEnvironment(String name) {
    return INSTANCE;
  }

  public static OrtEnvironment getEnvironment(OrtLoggingLevel level) {
    return INSTANCE;
  }

  public static OrtEnvironment getEnvironment(OrtLoggingLevel level, String name) {
    return INSTANCE;
  }

  /** The providers that can run on this machine. */
  public static EnumSet<OrtProvider> getAvailableProviders() {
    List<String> names = List.of(Native.decode(Native.availableProviders()));
    EnumSet<OrtProvider> providers = EnumSet.allOf(OrtProvider.class);
    providers.removeIf(provider -> !names.contains(provider.getName()));
    return providers;
  }

  public OrtSession createSession(String path) throws OrtException {
    return createSession(path, new OrtSession.SessionOptions());
  }

  public OrtSession createSession(String path, OrtSession.SessionOptions options) throws OrtException {
    return new OrtSession(options.open(Native.encode(Objects.requireNonNull(path)), true));
  }

  public OrtSession createSession(byte[] model) throws OrtException {
    return createSession(model, new OrtSession.SessionOptions());
  }

  public OrtSession createSession(byte[] model, OrtSession.SessionOptions options) throws OrtException {
    return new OrtSession(options.open(Objects.requireNonNull(model), false));
  }

  /** Sardonyx's own version. */
  public String getVersion() {
    return Native.decode(Native.version());
  }

  /** Changes nothing: there is no telemetry. */
  public void setTelemetry(boolean send) throws OrtException {}

  @Override
  public void close() {}
}
