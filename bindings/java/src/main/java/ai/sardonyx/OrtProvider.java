package ai.sardonyx;

/** A place where models run. */
public enum OrtProvider {
  CPU,
  CUDA;

  /** Such as "CPUExecutionProvider". */
  public String getName() {
    return name() + "ExecutionProvider";
  }
}
