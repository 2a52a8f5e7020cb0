package ai.sardonyx;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;

/** What a model says about itself. */
public final class OnnxModelMetadata {
  private static final int FIXED_FIELDS = 6;

  private final String[] fields;
  private final Map<String, String> custom = new HashMap<>();

  OnnxModelMetadata(String[] fields) {
    this.fields = fields;
    for (int i = FIXED_FIELDS; i < fields.length; i += 2) {
      custom.put(fields[i], fields[i + 1]);
    }
  }

  public String getProducerName() {
    return fields[0];
  }

  public String getGraphName() {
    return fields[1];
  }

  public String getGraphDescription() {
    return fields[2];
  }

  public String getDomain() {
    return fields[3];
  }

  public String getDescription() {
    return fields[4];
  }

  public long getVersion() {
    return Long.parseLong(fields[5]);
  }

  public Map<String, String> getCustomMetadata() {
    return Map.copyOf(custom);
  }

  public Optional<String> getCustomMetadataValue(String key) {
    return Optional.ofNullable(custom.get(key));
  }
}
