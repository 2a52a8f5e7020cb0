// Classifies a drawing of a digit. usage: classify examples/digits/digits.onnx

#include <sardonyx/session.h>

#include <cstdio>
#include <string_view>
#include <vector>

constexpr std::string_view kDrawing =
    "..#####."
    ".....##."
    ".....#.."
    "..#####."
    "...##..."
    "...#...."
    "..##...."
    "..#.....";

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::vector<float> pixels;
  for (const char ink : kDrawing) pixels.push_back(ink == '#' ? 1.0f : 0.0f);
  try {
    const sardonyx::Session session(arguments[1]);
    const std::vector<sardonyx::Value> outputs =
        session.run({{"pixels", sardonyx::Tensor::of({1, 8, 8}, pixels)}});
    std::printf("digit: %ld\n", outputs[session.output_index("digit")].tensor().elements<int64_t>()[0]);
  } catch (const sardonyx::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
