// Uses the models of test_c_api.py, rightly and wrongly. Exits at the first surprise.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter_c.h"
#include "mixer_c.h"

static ingot_error error;

static void require(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s; the last message is \"%s\"\n", line, condition, error.message);
  exit(EXIT_FAILURE);
}

static int same(const char* text, const char* other) { return text && strcmp(text, other) == 0; }

#define CHECK(condition) require(condition, #condition, __LINE__)
#define GIVES(call, status, text) CHECK((call) == (status) && same(error.message, text))
#define SUCCEEDS(call) GIVES(call, INGOT_OK, "")
#define REFUSES(call, text) GIVES(call, INGOT_INVALID_INPUT, text)

static void test_described_values(const ingot_method_info* method) {
  const ingot_value_info *in = method->inputs, *out = method->outputs;
  CHECK(same(method->name, "forward") && method->input_count == 4 && method->output_count == 3);
  CHECK(same(in[0].name, "pair.left") && in[0].dtype == INGOT_FLOAT32 && in[0].rank == 1);
  CHECK(in[0].sizes[0].min == 0 && in[0].sizes[0].max == 8 && !in[0].is_mutated);
  CHECK(same(in[0].sizes[0].formula, "pair.left.shape[0]"));
  CHECK(method->condition_count == 1 && same(method->conditions[0], "pair.left.shape[0] % 2 == 0"));
  CHECK(in[2].is_mutated && !in[2].is_scalar && in[2].dtype == INGOT_INT32);
  CHECK(in[2].sizes[0].min == 1 && in[2].sizes[0].max == 1 && in[2].sizes[0].formula == NULL);
  CHECK(in[3].is_scalar && in[3].dtype == INGOT_INT64 && in[3].rank == 0);
  CHECK(in[3].sizes[0].max == INT64_MAX && same(in[3].sizes[0].formula, "count"));
  CHECK(same(out[0].name, "a \"quoted\" */ key\\") && out[0].sizes[0].max == 16);
  CHECK(out[2].rank == 2 && out[2].sizes[0].min == 0 && out[2].sizes[0].formula == NULL);
}

static void test_described_nesting(const ingot_method_info* method) {
  const ingot_node_info* arguments = method->input_tree->children;
  CHECK(method->input_tree->kind == INGOT_NODE_RECORD && method->input_tree->child_count == 4);
  CHECK(same(arguments[0].key, "pair") && same(arguments[0].class_name, "Pair"));
  CHECK(same(arguments[0].children[1].key, "right") && arguments[0].children[1].value == 1);
  CHECK(arguments[2].kind == INGOT_NODE_OMITTED && arguments[2].value == -1);
  CHECK(arguments[3].kind == INGOT_NODE_VALUE && arguments[3].value == 3);
  const ingot_node_info* rest = &method->output_tree->children[1];
  CHECK(rest->kind == INGOT_NODE_SEQUENCE && rest->class_name == NULL && rest->child_count == 3);
  CHECK(rest->children[0].kind == INGOT_NODE_OMITTED && rest->children[2].value == 2);
}

static void test_calls(ingot_runner* runner) {
  float left[] = {0, 7}, right[] = {3, 4};
  int32_t total = 10;
  int64_t count = 5, one = 1, two = 2, eight = 8;
  ingot_tensor in[] = {{left, INGOT_FLOAT32, 1, &two},
                       {right, INGOT_FLOAT32, 1, &two},
                       {&total, INGOT_INT32, 1, &one},
                       {&count, INGOT_INT64, 0, NULL}};
  ingot_tensor out[3];
  REFUSES(mixer_call(NULL, 0, in, 4, out, 3, &error), "runner is null");
  REFUSES(mixer_call(runner, 1, in, 4, out, 3, &error), "mixer has no method number 1");
  REFUSES(mixer_call(runner, 0, in, 3, out, 3, &error), "forward: input_count is 3, but must be 4");
  REFUSES(mixer_call(runner, 0, in, 4, out, 2, &error),
          "forward: output_count is 2, but must be 3");
  REFUSES(mixer_call(runner, 0, NULL, 4, out, 3, &error), "inputs is null");
  REFUSES(mixer_call(runner, 0, in, 4, NULL, 3, &error), "outputs is null");
  CHECK(mixer_call(runner, 0, in, 4, NULL, 3, NULL) == INGOT_INVALID_INPUT);

  const struct {
    int place;
    ingot_tensor tensor;
    const char* message;
  } wrong[] = {
      {1, {right, INGOT_INT32, 1, &two}, "pair.right: the type is int32, but must be float32"},
      {1, {right, -1, 1, &two}, "pair.right: the type is unknown, but must be float32"},
      {1, {right, INGOT_FLOAT32, 2, &two}, "pair.right: the rank is 2, but must be 1"},
      {1, {right, INGOT_FLOAT32, 1, NULL}, "pair.right: the shape is null"},
      {1, {NULL, INGOT_FLOAT32, 1, &two}, "pair.right: the data is null"},
      {1, {right, INGOT_FLOAT32, 1, &one}, "pair.right: dimension 0 is 1, but pair.left has 2"},
      {3, {NULL, INGOT_INT64, 0, NULL}, "count: the data is null"},
  };
  for (size_t index = 0; index < sizeof(wrong) / sizeof(*wrong); ++index) {
    ingot_tensor given[4];
    memcpy(given, in, sizeof(in));
    given[wrong[index].place] = wrong[index].tensor;
    REFUSES(mixer_call(runner, 0, given, 4, out, 3, &error), wrong[index].message);
  }
  CHECK(total == 10);

  const ingot_tensor largest = {NULL, INGOT_FLOAT32, 1, &eight};
  const ingot_tensor shapes[] = {largest, largest, in[2], in[3]};
  SUCCEEDS(mixer_reserve(runner, mixer_method_forward, shapes, 4, &error));
  SUCCEEDS(mixer_call(runner, mixer_method_forward, in, 4, out, 3, &error));
  const float joined[] = {0, 7, 3, 4, 0, 7, 3, 4};
  CHECK(out[0].shape[0] == 4 && memcmp(out[0].data, joined, sizeof(joined) / 2) == 0);
  CHECK(total == 15 && out[1].dtype == INGOT_INT64 && *(int64_t*)out[1].data == 7);
  CHECK(out[2].rank == 2 && out[2].shape[0] == 1 && *(int64_t*)out[2].data == 1);

  in[0] = in[1] = out[0];
  in[3] = out[1];
  SUCCEEDS(mixer_call(runner, mixer_method_forward, in, 4, out, 3, &error));
  CHECK(out[0].shape[0] == 8 && memcmp(out[0].data, joined, sizeof(joined)) == 0);
  CHECK(total == 22 && *(int64_t*)out[1].data == 11);
}

/// `method` is add or draw.
static float count(ingot_runner* runner, size_t method) {
  float x = 1;
  const int64_t one = 1;
  ingot_tensor input = {&x, INGOT_FLOAT32, 1, &one}, output;
  SUCCEEDS(counter_call(runner, method, &input, method == counter_method_add, &output, 1, &error));
  return *(float*)output.data;
}

static void test_state(ingot_runner* runner) {
  const size_t bytes = counter_describe()->state_bytes;
  void* saved = malloc(bytes);
  const float first_draw = count(runner, counter_method_draw);
  CHECK(count(runner, counter_method_add) == 2);
  SUCCEEDS(counter_save_state(runner, saved, bytes, &error));
  CHECK(count(runner, counter_method_add) == 4);
  SUCCEEDS(counter_restore_state(runner, saved, bytes, &error));
  CHECK(count(runner, counter_method_add) == 4);
  CHECK(counter_restore_state(runner, saved, bytes - 1, &error) == INGOT_INVALID_MEMORY);
  CHECK(counter_save_state(runner, NULL, bytes, &error) == INGOT_INVALID_MEMORY);
  free(saved);

  const uint64_t seeds[] = {0, 9};
  for (int index = 0; index < 2; ++index) {
    SUCCEEDS(counter_reset(runner, &seeds[index], &error));
    CHECK((count(runner, counter_method_draw) == first_draw) == (seeds[index] == 9));
  }
  SUCCEEDS(counter_reset(runner, NULL, &error));
  CHECK(count(runner, counter_method_draw) == first_draw && count(runner, counter_method_add) == 2);

  float x[] = {1, 2};
  int64_t one = 1, two = 2;
  ingot_tensor in[] = {{x, INGOT_FLOAT32, 1, &two}, {&two, INGOT_INT64, 1, &one}}, out;
  CHECK(counter_call(runner, counter_method_pick, in, 2, &out, 1, &error) == INGOT_FAULT);
}

static void test_swapping(ingot_runner* runner) {
  static char memory[1 << 16];
  char* aligned = memory + -(uintptr_t)memory % 64;
  FILE* file = fopen("retrained.weights", "rb");
  const size_t bytes = fread(aligned, 1, sizeof(memory) - 64, file);
  fclose(file);
  ingot_weights* weights;
  CHECK(counter_borrow_weights(aligned, bytes - 1, &weights, &error) == INGOT_INVALID_WEIGHTS);
  SUCCEEDS(counter_borrow_weights(aligned, bytes, &weights, &error));
  SUCCEEDS(counter_reset(runner, NULL, &error));
  CHECK(count(runner, counter_method_add) == 2);
  SUCCEEDS(counter_set_weights(runner, weights, &error));
  SUCCEEDS(counter_set_weights(runner, weights, &error));
  counter_free_weights(weights);
  CHECK(count(runner, counter_method_add) == 7);

  SUCCEEDS(counter_embedded_weights(&weights, &error));
  SUCCEEDS(counter_set_weights(runner, weights, &error));
  counter_free_weights(weights);
  CHECK(count(runner, counter_method_add) == 9);
}

int main(void) {
  test_described_values(mixer_describe()->methods);
  test_described_nesting(mixer_describe()->methods);
  CHECK(same(counter_describe()->name, "counter") && counter_describe()->method_count == 3);
  CHECK(same(counter_describe()->methods[counter_method_pick].name, "pick"));

  ingot_weights *mixer_weights, *counter_weights;
  CHECK(mixer_load_weights("counter.weights", &mixer_weights, &error) == INGOT_INVALID_WEIGHTS);
  CHECK(mixer_weights == NULL);
  CHECK(mixer_load_weights(NULL, &mixer_weights, &error) == INGOT_INVALID_WEIGHTS);
  REFUSES(mixer_load_weights("mixer.weights", NULL, &error), "weights is null");
  SUCCEEDS(mixer_load_weights("mixer.weights", &mixer_weights, &error));
  SUCCEEDS(counter_load_weights("counter.weights", &counter_weights, &error));

  ingot_runner *mixer, *counter;
  const ingot_runner_options negative = {.threads = -1}, options = {.threads = 2, .seed = 9};
  REFUSES(mixer_create_runner(NULL, NULL, &mixer, &error), "weights is null");
  REFUSES(mixer_create_runner(counter_weights, NULL, &mixer, &error),
          "weights is a handle of the model counter, not of mixer");
  REFUSES(mixer_create_runner(mixer_weights, &negative, &mixer, &error),
          "threads is -1, but must be at least 0");
  SUCCEEDS(mixer_create_runner(mixer_weights, NULL, &mixer, &error));
  SUCCEEDS(counter_create_runner(counter_weights, &options, &counter, &error));
  REFUSES(counter_reset(mixer, NULL, &error),
          "runner is a handle of the model mixer, not of counter");
  REFUSES(counter_set_weights(counter, NULL, &error), "weights is null");
  counter_free_weights(counter_weights);

  test_calls(mixer);
  test_state(counter);
  test_swapping(counter);

  counter_free_runner(counter);
  mixer_free_runner(mixer);
  mixer_free_weights(mixer_weights);
  mixer_free_runner(NULL);
  mixer_free_weights(NULL);
  puts("done");
}
