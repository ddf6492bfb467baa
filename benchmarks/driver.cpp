// Calls a model that `ingot build` has made, and times it on request.
//
//   driver LIBRARY PREFIX WEIGHTS THREADS SHAPE...
//
// The inputs' bytes are in the files input0, input1 and so on, and a shape is written "1 48". There
// may be inputs for several calls. After the last, this writes output0 and so on, and prints their
// types and shapes as one line of JSON. It then answers each number of seconds on its standard
// input with the median of a turn of repeating that call, in microseconds.
#include <dlfcn.h>
#include <ingot/c_types.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

[[noreturn]] void fail(const char* message) {
  std::cerr << message << '\n';
  std::exit(1);
}

struct Library {
  void* handle;
  std::string prefix;

  template <typename Function>
  Function* find(const char* name) const {
    void* address = handle != nullptr ? dlsym(handle, (prefix + name).c_str()) : nullptr;
    if (address == nullptr) fail(dlerror());
    return reinterpret_cast<Function*>(address);
  }
};

ingot_runner* create_runner(const Library& library, const char* path, int threads) {
  using Load = ingot_status(const char*, ingot_weights**, ingot_error*);
  using Create =
      ingot_status(ingot_weights*, const ingot_runner_options*, ingot_runner**, ingot_error*);
  ingot_weights* weights = nullptr;
  ingot_runner* runner = nullptr;
  ingot_runner_options options = {};
  options.threads = threads;
  ingot_error error;
  if (library.find<Load>("load_weights")(path, &weights, &error) != INGOT_OK ||
      library.find<Create>("create_runner")(weights, &options, &runner, &error) != INGOT_OK) {
    fail(error.message);
  }
  return runner;
}

struct Input {
  std::vector<char> bytes;
  std::vector<std::int64_t> shape;
};

Input read_input(const std::string& path, const char* shape) {
  std::istringstream sizes(shape);
  Input input = {std::vector<char>(std::filesystem::file_size(path)),
                 {std::istream_iterator<std::int64_t>(sizes), {}}};
  std::ifstream(path, std::ios::binary)
      .read(input.bytes.data(), static_cast<std::streamsize>(input.bytes.size()));
  return input;
}

/// PyTorch's name for each, and its size.
const std::map<int, std::pair<const char*, std::streamsize>> kTypes = {
    {INGOT_FLOAT32, {"float32", 4}}, {INGOT_FLOAT64, {"float64", 8}}, {INGOT_INT64, {"int64", 8}}};

void write_outputs(const std::vector<ingot_tensor>& outputs) {
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    const ingot_tensor& output = outputs[number];
    const auto type = kTypes.find(output.dtype);
    if (type == kTypes.end()) fail("an output is not float32, float64 or int64");
    auto [name, bytes] = type->second;
    std::cout << (number == 0 ? "[[" : ", [") << std::quoted(name);
    for (int axis = 0; axis < output.rank; ++axis) {
      std::cout << ", " << output.shape[axis];
      bytes *= output.shape[axis];
    }
    std::cout << ']';
    std::ofstream("output" + std::to_string(number), std::ios::binary)
        .write(static_cast<const char*>(output.data), bytes);
  }
  std::cout << "]\n";
}

/// As `median_us` in timing.py.
template <typename Call>
double median_us(const Call& call, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto now = [first = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - first).count();
  };
  std::vector<double> durations;
  for (double end = 0; end < seconds;) {
    const double start = now();
    call();
    end = now();
    durations.push_back(end - start);
  }
  durations.erase(durations.begin(), durations.begin() + std::ssize(durations) / 4);
  std::sort(durations.begin(), durations.end());
  return (durations[(durations.size() - 1) / 2] + durations[durations.size() / 2]) / 2 * 1e6;
}

}  // namespace

int main(int count, char** arguments) {
  const Library library = {dlopen(arguments[1], RTLD_NOW), arguments[2]};
  ingot_runner* runner = create_runner(library, arguments[3], std::stoi(arguments[4]));
  const ingot_method_info& method = *library.find<ingot_model_info*()>("describe")()->methods;
  const std::size_t given = count - 5;
  if (given == 0 || given % method.input_count != 0) fail("give one shape per input");

  std::vector<Input> files(method.input_count);
  std::vector<ingot_tensor> inputs(method.input_count), outputs(method.output_count);
  using Call = ingot_status(ingot_runner*, std::size_t, const ingot_tensor*, std::size_t,
                            ingot_tensor*, std::size_t, ingot_error*);
  const auto call = [&, function = library.find<Call>("call")] {
    ingot_error error;
    if (function(runner, 0, inputs.data(), inputs.size(), outputs.data(), outputs.size(), &error) !=
        INGOT_OK) {
      fail(error.message);
    }
  };
  for (std::size_t number = 0; number < given; ++number) {
    const std::size_t place = number % method.input_count;
    Input& file = files[place];
    file = read_input("input" + std::to_string(number), arguments[5 + number]);
    inputs[place] = {file.bytes.data(), method.inputs[place].dtype,
                     static_cast<std::int32_t>(file.shape.size()), file.shape.data()};
    if (place + 1 == method.input_count) call();
  }
  write_outputs(outputs);
  // Reading flushes what was printed.
  for (double seconds = 0; std::cin >> seconds;) std::cout << median_us(call, seconds) << '\n';
}
