// The two custom operators of export.py, in C++.
#pragma once

#include <ingot/kernel.h>

#include <cmath>

namespace audio {

using ingot::Index;

/// `level` is not const, so the buffer that the model passes for it becomes the runner's state.
INGOT_KERNEL("audio::envelope")
inline void envelope(ingot::View<const float, 2> x, ingot::View<float, 1> level,
                     ingot::Output<float, 2> result, float attack = 0.5F, float release = 0.01F) {
  for (Index channel = 0; channel < x.shape[0]; ++channel) {
    float current = level(channel);
    for (Index time = 0; time < x.shape[1]; ++time) {
      const float sample = std::abs(x(channel, time));
      current += (sample > current ? attack : release) * (sample - current);
      result(channel, time) = current;
    }
    level(channel) = current;
  }
}

/// Only the data says how many there are, so the kernel allocates its result.
INGOT_KERNEL("audio::crossings")
inline ingot::Error crossings(ingot::View<const float, 1> x, float threshold,
                              ingot::DynamicOutput<std::int64_t, 1> positions) {
  const auto room = positions.allocate({x.size()});
  if (!room) return room.error();
  Index count = 0;
  for (Index time = 1; time < x.size(); ++time) {
    if (x(time) > threshold && x(time - 1) <= threshold) room->data[count++] = time;
  }
  return positions.allocate({count}).error();
}

}  // namespace audio
