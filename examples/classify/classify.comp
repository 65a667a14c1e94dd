// The classifier's two layers. In the first pass a thread computes one hidden value, and in the
// second it labels one image.
#version 450
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 64) in;

// Four int8 values lie in each word of an image and of the hidden weights.
layout(buffer_reference, buffer_reference_align = 4) buffer Words { int at[]; };

layout(push_constant) uniform Arguments {
  Words images, hidden_values, labels, weights, biases;
  uint count, hidden, classes, shift, pass;
};

const uint image_words = 28 * 28 / 4;

ivec4 unpack(int word) { return ivec4(word << 24, word << 16, word << 8, word) >> 24; }

int hidden_value(uint image, uint row) {
  ivec4 sums = ivec4(biases.at[row], 0, 0, 0);
  for (uint i = 0; i < image_words; ++i) {
    sums += unpack(weights.at[row * image_words + i]) * unpack(images.at[image * image_words + i]);
  }
  return clamp((sums.x + sums.y + sums.z + sums.w) >> shift, 0, 127);
}

int label(uint image) {
  int best = 0;
  int best_score = 1 << 31;
  for (uint k = 0; k < classes; ++k) {
    int score = biases.at[k];
    for (uint j = 0; j < hidden; ++j) {
      const uint index = k * hidden + j;
      score += unpack(weights.at[index / 4])[index % 4] * hidden_values.at[image * hidden + j];
    }
    if (score <= best_score) continue;
    best = int(k);
    best_score = score;
  }
  return best;
}

void main() {
  const uint thread = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * 64 + gl_GlobalInvocationID.x;
  if (pass == 0 && thread < count * hidden) {
    hidden_values.at[thread] = hidden_value(thread / hidden, thread % hidden);
  } else if (pass == 1 && thread < count) {
    labels.at[thread] = label(thread);
  }
}
