// Puts a model's typed interface behind the functions of its C header.
#ifndef INGOT_C_API_H
#define INGOT_C_API_H

#include <ingot/c_types.h>
#include <ingot/memory.h>
#include <ingot/result.h>
#include <ingot/runner.h>
#include <ingot/version.h>
#include <ingot/view.h>

#include <ingot/inputs.h>
#include <new>

/// Marks the functions that a shared library exports. Define it as nothing to export none.
#ifndef INGOT_C_EXPORT
#ifdef _WIN32
#define INGOT_C_EXPORT __declspec(dllexport)
#elif defined(__EMSCRIPTEN__)
#define INGOT_C_EXPORT __attribute__((used, visibility("default")))
#else
#define INGOT_C_EXPORT __attribute__((visibility("default")))
#endif
#endif

namespace ingot::INGOT_ABI::c_api {

/// How each handle starts, so that any model can tell its own from the others'.
struct Handle {
  const ingot_model_info* model;
};

struct NamedPointer {
  const char* name;
  const void* pointer;
};

/// `destination` may be null.
ingot_status report(const Error& error, ingot_error* destination);
Error check_present(NamedPointer argument);
Error check_handle(NamedPointer handle, const ingot_model_info& model);
Result<RunnerOptions> runner_options(const ingot_runner_options* options);
/// All that the typed interface settles at compile time. It checks the sizes and data itself.
Error check_inputs(const ingot_model_info& model, std::size_t method, const ingot_tensor* inputs,
                   std::size_t count);
Error check_outputs(const ingot_method_info& method, const ingot_tensor* outputs,
                    std::size_t count);
Error no_memory_for_handle();

/// One use of a method, whose inputs have the right types and ranks.
template <typename Runner>
struct Call {
  Runner& runner;
  const ingot_tensor* inputs;
  /// If set, the method only makes room for inputs of these shapes, and there are no outputs.
  bool only_reserves = false;
  const ingot_value_info* output_infos = nullptr;
  ingot_tensor* outputs = nullptr;
  std::int64_t* numbers = nullptr;  ///< Where the next output's shape or scalar value goes.

  template <typename T, int Rank>
  void read(int input, View<T, Rank>& view) const {
    view.data = static_cast<T*>(inputs[input].data);
    for (int axis = 0; axis < Rank; ++axis) view.shape[axis] = inputs[input].shape[axis];
  }
  template <typename Scalar>
  void read(int input, Scalar& scalar) const {
    __builtin_memcpy(&scalar, inputs[input].data, sizeof(scalar));
  }
  void read(int input, bool& flag) const { flag = *static_cast<char*>(inputs[input].data) != 0; }

  template <typename T, int Rank>
  void write(int output, const View<const T, Rank>& view) {
    outputs[output] = {const_cast<T*>(view.data), output_infos[output].dtype, Rank, numbers};
    for (const Index extent : view.shape) *numbers++ = extent;
  }
  template <typename Scalar>
  void write(int output, const Scalar& scalar) {
    outputs[output] = {numbers, output_infos[output].dtype, 0, nullptr};
    __builtin_memcpy(numbers++, &scalar, sizeof(scalar));
  }

  template <typename Sizes>
  Error reserve(const Result<Sizes>& sizes) const {
    return sizes ? runner.reserve(*sizes) : sizes.error();
  }
};

/// The C functions of one model. No method's output shapes and scalars exceed `kNumbers`.
template <typename Weights, typename Runner, int kNumbers>
class Model {
 public:
  using Method = Error (*)(Call<Runner>);

  constexpr Model(const ingot_model_info& info, const Method* methods)
      : info_(info), methods_(methods) {}

  /// `load` gives a Result<Weights>.
  template <typename Load>
  Error make_weights(ingot_weights** weights, Load load) const {
    if (Error error = check_present({"weights", static_cast<void*>(weights)})) return error;
    *weights = nullptr;
    Result<Weights> loaded = load();
    if (!loaded) return loaded.error();
    *weights = reinterpret_cast<ingot_weights*>(
        new (std::nothrow) SharedWeights{{&info_}, static_cast<Weights&&>(*loaded)});
    return *weights != nullptr ? Error() : no_memory_for_handle();
  }

  void free_weights(ingot_weights* weights) const {
    if (!check_handle({"weights", weights}, info_)) open(weights).release();
  }

  template <typename Options>
  Error create_runner(ingot_weights* weights, const Result<Options>& options,
                      ingot_runner** runner) const {
    if (Error error = check_present({"runner", static_cast<void*>(runner)})) return error;
    *runner = nullptr;
    if (Error error = check_handle({"weights", weights}, info_)) return error;
    if (!options) return options.error();
    SharedWeights& shared = open(weights);
    *runner = reinterpret_cast<ingot_runner*>(
        new (std::nothrow) OwnedRunner{{&info_}, &shared, Runner(shared.weights, *options), {}});
    if (*runner == nullptr) return no_memory_for_handle();
    shared.retain();
    return {};
  }

  void free_runner(ingot_runner* runner) const {
    if (check_handle({"runner", runner}, info_)) return;
    SharedWeights* const weights = open(runner).weights;
    delete &open(runner);
    weights->release();
  }

  Error call(ingot_runner* runner, std::size_t method, const ingot_tensor* inputs,
             std::size_t input_count, ingot_tensor* outputs, std::size_t output_count) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    if (Error error = check_inputs(info_, method, inputs, input_count)) return error;
    const ingot_method_info& called = info_.methods[method];
    if (Error error = check_outputs(called, outputs, output_count)) return error;
    OwnedRunner& owned = open(runner);
    return methods_[method]({owned.runner, inputs, false, called.outputs, outputs, owned.numbers});
  }

  Error reserve(ingot_runner* runner, std::size_t method, const ingot_tensor* inputs,
                std::size_t input_count) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    if (Error error = check_inputs(info_, method, inputs, input_count)) return error;
    return methods_[method]({open(runner).runner, inputs, true});
  }

  Error set_weights(ingot_runner* runner, ingot_weights* weights) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    if (Error error = check_handle({"weights", weights}, info_)) return error;
    OwnedRunner& owned = open(runner);
    SharedWeights& shared = open(weights);
    shared.retain();
    owned.runner.set_weights(shared.weights);
    owned.weights->release();
    owned.weights = &shared;
    return {};
  }

  Error set_interrupt(ingot_runner* runner, Interrupt interrupt) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    open(runner).runner.set_interrupt(interrupt);
    return {};
  }

  Error reset(ingot_runner* runner, const std::uint64_t* seed) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    seed != nullptr ? open(runner).runner.reset(*seed) : open(runner).runner.reset();
    return {};
  }

  Error save_state(ingot_runner* runner, void* data, std::size_t bytes) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    return open(runner).runner.save_state(data, static_cast<Index>(bytes));
  }

  Error restore_state(ingot_runner* runner, const void* data, std::size_t bytes) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    return open(runner).runner.restore_state(data, static_cast<Index>(bytes));
  }

  /// Only for CUDA.
  Error synchronize(ingot_runner* runner) const {
    if (Error error = check_handle({"runner", runner}, info_)) return error;
    return open(runner).runner.synchronize();
  }

 private:
  /// Runners own their weights too, since a garbage collector frees handles in any order.
  struct SharedWeights : Handle {
    Weights weights;
    int owners = 1;

    void retain() { __atomic_add_fetch(&owners, 1, __ATOMIC_RELAXED); }
    void release() {
      if (__atomic_sub_fetch(&owners, 1, __ATOMIC_ACQ_REL) == 0) delete this;
    }
  };

  struct OwnedRunner : Handle {
    SharedWeights* weights;
    Runner runner;
    std::int64_t numbers[kNumbers];
  };

  static SharedWeights& open(ingot_weights* weights) {
    return *reinterpret_cast<SharedWeights*>(weights);
  }
  static OwnedRunner& open(ingot_runner* runner) { return *reinterpret_cast<OwnedRunner*>(runner); }

  const ingot_model_info& info_;
  const Method* methods_;
};

}  // namespace ingot::INGOT_ABI::c_api

#endif
