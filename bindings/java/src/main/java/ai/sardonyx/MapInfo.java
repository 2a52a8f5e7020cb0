package ai.sardonyx;

/** The types of a map's keys and values. */
public final class MapInfo implements ValueInfo {
  public final OnnxJavaType keyType;
  public final OnnxJavaType valueType;

  MapInfo(OnnxJavaType keyType, OnnxJavaType valueType) {
    this.keyType = keyType;
    this.valueType = valueType;
  }

  @Override
  public String toString() {
    return "map from " + keyType + " to " + valueType;
  }
}
