// Reads points from standard input, and says which spiral each one lies on.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "spirals_c.h"

static int fail(const char* message) {
  fprintf(stderr, "c_caller: %s\n", message);
  return EXIT_FAILURE;
}

/// Gives the number of points that it has read.
static int64_t read_points(float* points, int64_t capacity, int* is_malformed) {
  int64_t count = 0;
  for (; count < capacity; ++count) {
    const int numbers = scanf("%f %f", &points[2 * count], &points[2 * count + 1]);
    if (numbers == 2) continue;
    *is_malformed = numbers != EOF;
    break;
  }
  return count;
}

static int classify_input(ingot_runner* runner, float* points, int64_t capacity) {
  int is_malformed = 0;
  int64_t shape[] = {0, 2};
  while (!is_malformed && (shape[0] = read_points(points, capacity, &is_malformed)) > 0) {
    const ingot_tensor input = {points, INGOT_FLOAT32, 2, shape};
    ingot_tensor outputs[2];
    ingot_error error;
    if (spirals_call(runner, spirals_method_forward, &input, 1, outputs, 2, &error) != INGOT_OK) {
      return fail(error.message);
    }
    const int64_t* arms = outputs[0].data;
    const float* confidences = outputs[1].data;
    for (int64_t point = 0; point < outputs[0].shape[0]; ++point) {
      printf("%" PRId64 " %f\n", arms[point], confidences[point]);
    }
  }
  return is_malformed ? fail("each point must be two numbers") : EXIT_SUCCESS;
}

int main(int count, char** words) {
  ingot_error error;
  ingot_weights* weights = NULL;
  ingot_runner* runner = NULL;
  if (spirals_load_weights(count > 1 ? words[1] : SPIRALS_WEIGHTS_PATH, &weights, &error) ==
      INGOT_OK) {
    spirals_create_runner(weights, NULL, &runner, &error);
    spirals_free_weights(weights);  // The runner keeps them.
  }
  if (runner == NULL) return fail(error.message);

  // The model knows how many points it takes at once.
  const ingot_method_info* forward = &spirals_describe()->methods[spirals_method_forward];
  const int64_t capacity = forward->inputs[0].sizes[0].max;
  float* points = malloc((size_t)capacity * 2 * sizeof(float));
  const int status = points ? classify_input(runner, points, capacity) : fail("out of memory");
  free(points);
  spirals_free_runner(runner);
  return status;
}
