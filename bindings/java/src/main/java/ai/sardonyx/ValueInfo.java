package ai.sardonyx;

/** The type of a value. */
public sealed interface ValueInfo permits TensorInfo, SequenceInfo, MapInfo {}
