// Lets a cube of atoms move under the model's forces, and prints their energy as they go.
#include <stdio.h>
#include <stdlib.h>

#include "potential_c.h"

static const double kCutoff = 2.5, kSpacing = 1.15, kTimeStep = 0.002;
enum { kMostSide = 30, kStepsPerLine = 50 };

typedef struct {
  int64_t atoms, edge_count, edge_capacity;
  double *positions, *velocities;  // Three numbers for each atom.
  int64_t* edges;                  // An atom and its neighbor.
} System;

static int fail(const char* message) {
  fprintf(stderr, "molecular_dynamics: %s\n", message);
  return EXIT_FAILURE;
}

/// Zero if there is no memory for it.
static int add_edge(System* system, int64_t atom, int64_t neighbor) {
  if (system->edge_count == system->edge_capacity) {
    system->edge_capacity = 2 * system->edge_capacity + 64;
    int64_t* edges = realloc(system->edges, (size_t)system->edge_capacity * 2 * sizeof(int64_t));
    if (edges == NULL) return 0;
    system->edges = edges;
  }
  system->edges[2 * system->edge_count] = atom;
  system->edges[2 * system->edge_count++ + 1] = neighbor;
  return 1;
}

/// Tries every pair, which suits a few thousand atoms.
static int find_edges(System* system) {
  system->edge_count = 0;
  for (int64_t atom = 0; atom < system->atoms; ++atom) {
    for (int64_t other = 0; other < system->atoms; ++other) {
      const double *a = system->positions + 3 * atom, *b = system->positions + 3 * other;
      double square = 0;
      for (int axis = 0; axis < 3; ++axis) square += (a[axis] - b[axis]) * (a[axis] - b[axis]);
      if (other != atom && square < kCutoff * kCutoff && !add_edge(system, atom, other)) return 0;
    }
  }
  return 1;
}

/// The velocity Verlet method, for atoms of unit mass.
static int simulate(ingot_runner* runner, System* system, long steps) {
  for (long step = 0; step <= steps; ++step) {
    if (!find_edges(system)) return fail("out of memory");
    const int64_t atom_shape[] = {system->atoms, 3}, edge_shape[] = {system->edge_count, 2};
    const ingot_tensor inputs[] = {{system->positions, INGOT_FLOAT64, 2, atom_shape},
                                   {system->edges, INGOT_INT64, 2, edge_shape}};
    ingot_tensor outputs[2];
    ingot_error error;
    if (potential_call(runner, potential_method_forward, inputs, 2, outputs, 2, &error) != INGOT_OK)
      return fail(error.message);

    const double *energy = outputs[0].data, *forces = outputs[1].data;
    double kinetic = 0;
    for (int64_t k = 0; k < 3 * system->atoms; ++k) {
      const double kick = forces[k] * kTimeStep / 2;
      if (step > 0) system->velocities[k] += kick;
      kinetic += system->velocities[k] * system->velocities[k] / 2;
      system->velocities[k] += kick;
      system->positions[k] += system->velocities[k] * kTimeStep;
    }
    if (step % kStepsPerLine == 0) printf("%5ld %16.10f %16.10f\n", step, kinetic, kinetic + *energy);
  }
  return EXIT_SUCCESS;
}

static int simulate_cube(ingot_runner* runner, long side, long steps) {
  System system = {side * side * side, 0, 0, NULL, NULL, NULL};
  system.positions = calloc((size_t)system.atoms * 6, sizeof(double));
  if (system.positions == NULL) return fail("out of memory");
  system.velocities = system.positions + 3 * system.atoms;
  for (int64_t atom = 0; atom < system.atoms; ++atom) {
    const int64_t place[] = {atom / side / side, atom / side % side, atom % side};
    for (int axis = 0; axis < 3; ++axis) system.positions[3 * atom + axis] = kSpacing * (double)place[axis];
  }
  const int status = simulate(runner, &system, steps);
  free(system.positions);
  free(system.edges);
  return status;
}

int main(int count, char** words) {
  char *side_end = NULL, *steps_end = NULL;
  const long side = count == 3 ? strtol(words[1], &side_end, 10) : 0;
  const long steps = count == 3 ? strtol(words[2], &steps_end, 10) : 0;
  if (side < 1 || side > kMostSide || steps < 0 || *side_end != '\0' || *steps_end != '\0')
    return fail("give the atoms along a side of the cube, from 1 to 30, and the number of steps");

  ingot_error error;
  ingot_weights* weights = NULL;
  ingot_runner* runner = NULL;
  if (potential_load_weights(POTENTIAL_WEIGHTS_PATH, &weights, &error) == INGOT_OK) {
    potential_create_runner(weights, NULL, &runner, &error);
    potential_free_weights(weights);  // The runner keeps them.
  }
  if (runner == NULL) return fail(error.message);
  const int status = simulate_cube(runner, side, steps);
  potential_free_runner(runner);
  return status;
}
