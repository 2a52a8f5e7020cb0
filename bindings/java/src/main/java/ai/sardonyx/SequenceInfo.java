package ai.sardonyx;

/** The type of a sequence's items. */
public final class SequenceInfo implements ValueInfo {
  public final boolean sequenceOfMaps;

  /** UNKNOWN unless the items are tensors. */
  public final OnnxJavaType sequenceType;

  /** Null unless the items are maps. */
  public final MapInfo mapInfo;

  SequenceInfo(ValueInfo item) {
    sequenceType = item instanceof TensorInfo tensor ? tensor.type : OnnxJavaType.UNKNOWN;
    mapInfo = item instanceof MapInfo map ? map : null;
    sequenceOfMaps = mapInfo != null;
  }

  public boolean isSequenceOfMaps() {
    return sequenceOfMaps;
  }

  @Override
  public String toString() {
    return "sequence of " + (sequenceOfMaps ? mapInfo : sequenceType);
  }
}
