// Run a model that was saved with target="kernels" from C++: host MODEL LIBRARY
#include <onnxruntime_cxx_api.h>

#include <iostream>

int main(int, char** arguments) {
  Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(arguments[2]);
  Ort::Session session(environment, arguments[1], options);
  float values[] = {2, 6, 4};
  int64_t index[] = {0, 0, 2}, shape[] = {3};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::Value inputs[] = {Ort::Value::CreateTensor(cpu, values, 3, shape, 1),
                               Ort::Value::CreateTensor(cpu, index, 3, shape, 1)};
  const char *input_names[] = {"values", "index"}, *output_name = "result";
  const auto outputs = session.Run({}, input_names, inputs, 2, &output_name, 1);
  std::cout << outputs[0].GetTensorData<float>()[0] << "\n";  // 8
}
