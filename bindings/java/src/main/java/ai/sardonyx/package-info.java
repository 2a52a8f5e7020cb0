/**
 * Sardonyx for Java, with the classes and methods of {@code ai.onnxruntime}: change the import.
 *
 * <p>Only a session holds native memory. Values live on the Java heap or in the caller's direct buffers, so no
 * order of closing and using them can crash the process.
 */
package ai.sardonyx;
