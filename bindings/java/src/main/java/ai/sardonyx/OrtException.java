package ai.sardonyx;

/** An error from the engine. Its message names the node, input or file at fault. */
public class OrtException extends Exception {
  private static final long serialVersionUID = 1L;

  /** The kinds of error, under ONNX Runtime's names. */
  public enum OrtErrorCode {
    ORT_FAIL,
    ORT_INVALID_ARGUMENT,
    ORT_NO_SUCHFILE,
    ORT_ENGINE_ERROR,
    ORT_RUNTIME_EXCEPTION,
    ORT_INVALID_PROTOBUF,
    ORT_NOT_IMPLEMENTED,
    ORT_INVALID_GRAPH,
    ORT_EP_FAIL
  }

  private final OrtErrorCode code;

  public OrtException(String message) {
    this(OrtErrorCode.ORT_INVALID_ARGUMENT, message);
  }

  public OrtException(OrtErrorCode code, String message) {
    super(message);
    this.code = code;
  }

  /** Called from native code. */
  OrtException(byte[] code, byte[] message) {
    this(OrtErrorCode.valueOf(Native.decode(code)), Native.decode(message));
  }

  public OrtErrorCode getCode() {
    return code;
  }
}
