// usage: calls MODEL SIZE...    Prints the median microseconds of a call. See time_bindings.py.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>

int main(int count, char** arguments) {
  std::vector<int64_t> shape;
  for (int i = 2; i < count; ++i) shape.push_back(std::stoll(arguments[i]));
  std::vector<float> data(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), 0.5f);
  const Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  Ort::Session session(env, arguments[1], options);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const char* input_name = "input";
  const char* output_name = "logits";

  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  std::vector<double> times;
  for (const double end = now() + 1; now() < end;) {
    const double start = now();
    const auto input = Ort::Value::CreateTensor(memory, data.data(), data.size(), shape.data(), shape.size());
    session.Run(Ort::RunOptions(nullptr), &input_name, &input, 1, &output_name, 1)[0].GetTensorData<float>();
    times.push_back(now() - start);
  }
  std::sort(times.begin(), times.end());
  std::printf("%f\n", times[times.size() / 2] * 1e6);
}
