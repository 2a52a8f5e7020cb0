package ai.sardonyx;

import java.lang.reflect.Array;
import java.util.LinkedHashMap;
import java.util.Map;

/** A map from strings or integers to numbers or strings. */
public final class OnnxMap extends OnnxValue {
  private final OnnxTensor keys;
  private final OnnxTensor values;

  /** Called from native code. */
  OnnxMap(OnnxTensor keys, OnnxTensor values) {
    this.keys = keys;
    this.values = values;
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_MAP;
  }

  @Override
  public MapInfo getInfo() {
    return new MapInfo(keys.getInfo().type, values.getInfo().type);
  }

  public int size() {
    return (int) keys.getInfo().getNumElements();
  }

  @Override
  public Map<?, ?> getValue() throws OrtException {
    expectOpen();
    Object keyArray = keys.getValue();
    Object valueArray = values.getValue();
    Map<Object, Object> map = new LinkedHashMap<>();
    for (int i = 0; i < Array.getLength(keyArray); i++) {
      map.put(Array.get(keyArray, i), Array.get(valueArray, i));
    }
    return map;
  }
}
