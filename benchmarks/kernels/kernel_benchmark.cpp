// Times the tuned kernels at the shapes of the benchmark's models, against the FMA peak of one
// core.
//
//   kernel_benchmark [REGULAR_EXPRESSION [THREADS]]
#ifdef INGOT_TARGET
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// The epilogue of a typical layer: add a bias, rectify and store.
void store_block(const Block& block, const float* bias, float* output, Index columns) {
  const Index width = block.column_end - block.column_begin;
  for (Index row = block.row_begin; row < block.row_end; ++row) {
    const float* values = block.row(row);
    float* target = output + row * columns + block.column_begin;
    for (Index j = 0; j < width; j += kLanes) {
      store(target + j, clamp_min(load(values + j) + load(bias + j), Vec{}), width - j);
    }
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
#else
#include <ingot/cpu/pair_sums.h>
#include <ingot/cpu/winograd_matrices.h>
#include <ingot/memory.h>
#include <ingot/thread_pool.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <regex>
#include <string>
#include <vector>

#include "compiler/analysis/ceilings.h"

#define INGOT_TARGET_SOURCE "kernel_benchmark.cpp"
#include <ingot/cpu/for_each_target.h>

#define INGOT_BEST(name) INGOT_FOR_ISA(best_isa(), name)

namespace ingot {
namespace {

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// Small numbers, in the kind of memory that a runner works in.
class Floats {
 public:
  explicit Floats(Index megabytes) : allocation_(megabytes << 20) {
    constexpr Index kPeriod = 1 << 14;
    std::minstd_rand random;
    std::generate_n(data(), kPeriod, [&] { return std::normal_distribution(0.0F, 0.05F)(random); });
    for (Index i = kPeriod; i < size(); i += kPeriod) std::copy_n(data(), kPeriod, data() + i);
  }
  float* data() { return reinterpret_cast<float*>(allocation_.data()); }
  Index size() const { return allocation_.bytes() / Index{sizeof(float)}; }

 private:
  Allocation allocation_;
};

class Benchmark {
 public:
  Benchmark(const char* filter, int threads)
      : filter_(filter),
        pool_(threads),
        scratch_(threads * kScratchBytesPerThread >> 20),
        context_(&pool_, reinterpret_cast<std::byte*>(scratch_.data())) {
    ThreadPool one_core(1);
    peak_ = compiler::measure_peak_flops(one_core);
    std::printf("%s, peak %.0f GFLOP/s\n", isa_name(best_isa()), peak_ / 1e9);
  }

  void gemm(const char* model, Index m, Index n, Index k) {
    Gemm gemm{m, n, k, 1, 1, input_.data(), k};
    gemm.b_is_packed = true;
    gemm.destination = {output_.data(), n};
    gemm.pair_sums = pair_sums(k, n);
    measure(name("gemm", model, {m, n, k}), m * n * k, n, [&](Epilogue epilogue) {
      gemm.b = weights(k * round_up(n, kPanelWidth), m * n * k);
      INGOT_BEST(gemm)(context_, gemm, epilogue);
    });
  }

  void convolution(const char* model, Index inputs, Index outputs, Window height, Window width) {
    Convolution c{1, 1, inputs, outputs, {}, height, width, input_.data()};
    c.destination = {output_.data(), outputs};
    const Index k = inputs * height.kernel * width.kernel;
    const Index work = height.output * width.output * outputs * k;
    c.pair_sums = pair_sums(k, outputs);
    measure(name("convolution", model, {inputs, outputs, width.input, width.kernel, width.stride}),
            work, outputs, [&](Epilogue epilogue) {
              c.weight = weights(k * round_up(outputs, kPanelWidth), work);
              INGOT_BEST(convolution)(context_, c, epilogue);
            });
  }

  /// Its rate counts the operations of the direct kernel, so it may pass the peak.
  void winograd(Index channels, Window side, Index tile) {
    WinogradConvolution c{1, channels, channels, side, side, tile, input_.data()};
    const Index work = side.output * side.output * channels * channels * 9;
    const bool chosen = winograd_tile(channels, channels, side.output, side.output, 1) == tile;
    measure(name("winograd", chosen ? "chosen" : "other", {channels, side.input, tile}), work,
            channels, [&](Epilogue epilogue) {
              c.weight = weights((tile + 2) * (tile + 2) * channels * channels, work);
              INGOT_BEST(winograd_convolution)(context_, c, epilogue);
            });
  }

  void depthwise(const char* model, Index channels, Window height, Window width) {
    const DepthwiseConvolution c{1, channels, height, width, input_.data(), weights_.data()};
    measure(name("depthwise", model, {channels, width.input, width.kernel, width.stride}),
            height.output * width.output * channels * height.kernel * width.kernel, channels,
            [&](Epilogue epilogue) { INGOT_BEST(depthwise_convolution)(context_, c, epilogue); });
  }

  void attention(const char* model, Index heads, Index key_heads, Index tokens, Index size,
                 bool causal) {
    Attention a{1, heads, key_heads, tokens, tokens, size, size, 0.125F, causal};
    a.query = input_.data();
    a.key = a.query + heads * size;
    a.value = a.key + key_heads * size;
    a.output = output_.data();
    a.query_strides = a.key_strides = a.value_strides = {0, size, (heads + 2 * key_heads) * size};
    a.output_strides = {0, size, heads * size};
    measure(name("attention", model, {heads, tokens, size}),
            heads * tokens * tokens * size * (causal ? 1 : 2), 0,
            [&](Epilogue) { INGOT_BEST(attention)(context_, a); });
  }

  void rows(const char* model, Index rows, Index columns) {
    measure(name("layer_norm", model, {rows, columns}), rows * columns * 3, columns,
            [&](Epilogue epilogue) {
              INGOT_BEST(layer_norm)(context_, {rows, columns, input_.data(), columns, 1},
                                     epilogue);
            });
    measure(name("softmax", model, {rows, columns}), rows * columns * 12, columns,
            [&](Epilogue epilogue) {
              INGOT_BEST(softmax)(context_, {rows, columns, input_.data(), columns}, epilogue);
            });
  }

  void lstm(const char* model, Index steps, Index batch, Index size) {
    Recurrent r{Cell::kLstm, steps, batch, size, false, input_.data(), 4 * size, steps * 4 * size};
    r.weight = r.bias = weights_.data();
    r.hidden = output_.data();
    r.cell_state = r.hidden + batch * size;
    r.gates = r.cell_state + batch * size;
    r.output = r.gates + 4 * batch * size;
    r.output_step_stride = size;
    r.output_batch_stride = steps * size;
    measure(name("lstm", model, {steps, batch, size}), steps * batch * 4 * size * size, 0,
            [&](Epilogue) { INGOT_BEST(recurrent)(context_, r); });
  }

 private:
  /// A layer with less work than this belongs to a model that fits the cache.
  static constexpr Index kSmallWork = 1 << 20;

  /// One of the shortest runs, which other processes disturbed least. Not the very shortest, since
  /// a virtual machine's CPU clock sometimes counts too little.
  double best_seconds(FunctionRef<void()> run, int repeats = 1) const {
    const clockid_t clock = pool_.threads() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    const double deadline = read_clock(clock) + 0.03;
    std::vector<double> times;
    while (times.size() < 4 || read_clock(clock) < deadline) {
      const double start = read_clock(clock);
      for (int i = 0; i < repeats; ++i) run();
      times.push_back(read_clock(clock) - start);
    }
    std::ranges::sort(times);
    return times[times.size() / 8] / repeats;
  }

  static std::string name(const char* kernel, const char* model,
                          std::initializer_list<Index> sizes) {
    std::string text = std::string(kernel) + " " + model;
    for (const Index size : sizes) text += " " + std::to_string(size);
    return text;
  }

  /// A large model's weights come from memory on every call, so each run gets new ones.
  const float* weights(Index count, Index work) {
    if (work < kSmallWork || next_weight_ + count > weights_.size()) next_weight_ = 0;
    next_weight_ += count;
    return weights_.data() + next_weight_ - count;
  }

  /// Those of the first weights serve for all, since no result is looked at.
  const float* pair_sums(Index k, Index n) {
    if (!repays_pairing(k, n)) return nullptr;
    encode_pair_sums(weights_.data(), k, n, pair_sums_.data());
    return pair_sums_.data();
  }

  void measure(const std::string& name, Index multiply_adds, Index columns,
               FunctionRef<void(Epilogue)> run) {
    if (!std::regex_search(name, filter_)) return;
    const auto store = [&, store_block = INGOT_BEST(store_block)](const Block& block) {
      store_block(block, input_.data(), output_.data(), columns);
    };
    const double seconds = best_seconds([&] { run(store); }, multiply_adds < kSmallWork ? 200 : 1);
    const double rate = 2 * static_cast<double>(multiply_adds) / seconds;
    std::printf("%-42s %10.2f us %6.1f GFLOP/s %4.0f%%\n", name.c_str(), seconds * 1e6, rate / 1e9,
                100 * rate / peak_);
  }

  std::regex filter_;
  ThreadPool pool_;
  Floats scratch_, input_{16}, output_{16}, weights_{128}, pair_sums_{1};
  Context context_;
  Index next_weight_ = 0;
  double peak_ = 0;
};

Window window(Index input, Index kernel, Index stride, Index padding) {
  return {input, (input + 2 * padding - kernel) / stride + 1, kernel, stride, padding};
}

Window same(Index input, Index kernel, Index stride = 1) {
  return window(input, kernel, stride, kernel / 2);
}

void time_products(Benchmark& run) {
  run.gemm("policy_mlp", 1, 128, 48);
  run.gemm("policy_mlp", 1, 128, 128);
  run.gemm("policy_mlp", 1, 12, 128);
  run.gemm("recommender", 8, 128, 113);
  run.gemm("audio_lstm", 64, 128, 1);
  run.gemm("keyword_cnn", 125, 64, 64);
  run.gemm("resnet50", 3136, 256, 64);
  run.gemm("resnet50", 3136, 64, 256);
  run.gemm("resnet50", 784, 512, 128);
  run.gemm("resnet50", 196, 256, 1024);
  run.gemm("resnet50", 49, 2048, 512);
  run.gemm("resnet50", 49, 512, 2048);
  run.gemm("resnet50", 1, 1000, 2048);
  run.gemm("mobilenet_v3", 12544, 16, 16);
  run.gemm("mobilenet_v3", 12544, 64, 16);
  run.gemm("mobilenet_v3", 3136, 24, 72);
  run.gemm("mobilenet_v3", 784, 120, 40);
  run.gemm("mobilenet_v3", 196, 112, 672);
  run.gemm("mobilenet_v3", 49, 960, 160);
  run.gemm("convnext_tiny", 3136, 384, 96);
  run.gemm("convnext_tiny", 196, 1536, 384);
  run.gemm("minilm", 128, 1152, 384);
  run.gemm("bert_base", 128, 3072, 768);
  run.gemm("bert_base", 128, 768, 3072);
  run.gemm("whisper_encoder", 1500, 1536, 384);
  run.gemm("whisper_encoder", 1500, 384, 1536);
  run.gemm("llama_prefill", 64, 3072, 576);
  run.gemm("llama_prefill", 64, 576, 1536);
}

void time_convolutions(Benchmark& run) {
  run.convolution("keyword_cnn", 1, 64, window(49, 10, 2, 5), window(10, 4, 2, 1));
  run.convolution("resnet", 3, 64, same(224, 7, 2), same(224, 7, 2));
  run.convolution("mobilenet_v3", 3, 16, same(224, 3, 2), same(224, 3, 2));
  run.convolution("convnext_tiny", 3, 96, window(224, 4, 4, 0), window(224, 4, 4, 0));
  run.convolution("whisper_encoder", 384, 384, {}, same(3000, 3, 2));
  for (Index channels = 64, side = 56; side >= 7; channels *= 2, side /= 2) {
    run.convolution("resnet", channels, channels, same(side, 3), same(side, 3));
    if (side > 7)
      run.convolution("resnet", channels, 2 * channels, same(side, 3, 2), same(side, 3, 2));
    for (const Index tile : {2, 4}) run.winograd(channels, same(side, 3), tile);
    run.depthwise("convnext_tiny", channels * 3 / 2, same(side, 7), same(side, 7));
  }
  run.depthwise("keyword_cnn", 64, same(25, 3), same(5, 3));
  run.depthwise("mobilenet_v3", 16, same(112, 3), same(112, 3));
  run.depthwise("mobilenet_v3", 64, same(112, 3, 2), same(112, 3, 2));
  run.depthwise("mobilenet_v3", 72, same(56, 3), same(56, 3));
  run.depthwise("mobilenet_v3", 72, same(56, 5, 2), same(56, 5, 2));
  run.depthwise("mobilenet_v3", 120, same(28, 5), same(28, 5));
  run.depthwise("mobilenet_v3", 672, same(14, 3), same(14, 3));
  run.depthwise("mobilenet_v3", 960, same(7, 5), same(7, 5));
}

void time_sequences(Benchmark& run) {
  run.attention("minilm", 12, 12, 128, 32, false);
  run.attention("bert_base", 12, 12, 128, 64, false);
  run.attention("whisper_encoder", 6, 6, 1500, 64, false);
  run.attention("llama_prefill", 9, 3, 64, 64, true);
  run.rows("convnext_tiny", 3136, 96);
  run.rows("bert_base", 128, 768);
  run.lstm("audio_lstm", 64, 1, 32);
  run.lstm("large", 32, 8, 256);
}

}  // namespace
}  // namespace ingot

int main(int count, char** arguments) {
  const long threads = count > 2 ? std::strtol(arguments[2], nullptr, 10) : 1;
  ingot::Benchmark run(count > 1 ? arguments[1] : "", static_cast<int>(std::max(threads, 1L)));
  ingot::time_products(run);
  ingot::time_convolutions(run);
  ingot::time_sequences(run);
}
#endif
