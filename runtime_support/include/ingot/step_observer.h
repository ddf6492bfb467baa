// How `ingot bench --profile` follows a call. The source that `ingot compile` writes has none of
// it.
#ifndef INGOT_STEP_OBSERVER_H
#define INGOT_STEP_OBSERVER_H

extern "C" {

/// Is told the number of each step that begins. The command finds it by name, and sets it.
__attribute__((visibility("default"))) inline void (*ingot_step_observer)(int step) = nullptr;
}

#endif
