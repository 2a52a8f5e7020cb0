package ai.sardonyx;

import java.util.List;

/** A list of tensors or of maps. */
public final class OnnxSequence extends OnnxValue {
  private final List<OnnxValue> items;

  /** Called from native code. */
  OnnxSequence(OnnxValue[] items) {
    this.items = List.of(items);
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_SEQUENCE;
  }

  @Override
  public SequenceInfo getInfo() {
    return new SequenceInfo(items.isEmpty() ? null : items.get(0).getInfo());
  }

  @Override
  public List<? extends OnnxValue> getValue() throws OrtException {
    expectOpen();
    return items;
  }
}
