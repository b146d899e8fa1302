// The combines, the activations and the epilogue.

// Abramowitz and Stegun, 7.1.26: 1 - erf(x) for x >= 0, to 1.5e-7.
float erf_complement(float x) {
  float t = 1 / (1 + 0.3275911 * x);
  return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-x * x);
}

float sigmoid(float x) { return x < -87 ? 0 : 1 / (1 + exp(-x)); }

// Vulkan defines pow only for a positive base.
float power(float x, float y) {
  if (y == 0 || x == 1) return 1;
  if (y == 2) return x * x;
  if (is_nan(x) || is_nan(y) || (x < 0 && y != floor(y))) return NOT_A_NUMBER;
  float size = x == 0 ? (y > 0 ? 0 : INFINITY) : exp2(y * log2(abs(x)));
  return floatBitsToInt(x) < 0 && abs(y) < 16777216.0 && y == floor(y) && (int(y) & 1) != 0 ? -size : size;
}

float activate_number(float x) {
  switch (ACTIVATION) {
    case TENON_ACTIVATION_RELU: return max(x, 0);
    case TENON_ACTIVATION_LEAKY_RELU: return x < 0 ? ALPHA * x : x;
    case TENON_ACTIVATION_CLIP: return min(max(x, ALPHA), BETA);
    case TENON_ACTIVATION_SIGMOID: return sigmoid(x);
    case TENON_ACTIVATION_TANH: return 2 * sigmoid(2 * x) - 1;
    case TENON_ACTIVATION_GELU: {
      float tail = 0.5 * erf_complement(abs(x) * 0.70710678);
      return x * (x < 0 ? tail : 1 - tail);
    }
    case TENON_ACTIVATION_GELU_TANH: return x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
    case TENON_ACTIVATION_SILU: return x * sigmoid(x);
    case TENON_ACTIVATION_HARD_SIGMOID: return clamp(ALPHA * x + BETA, 0, 1);
    case TENON_ACTIVATION_HARD_SWISH: return x * clamp(x / 6 + 0.5, 0, 1);
    case TENON_ACTIVATION_NEGATE: return -x;
    case TENON_ACTIVATION_ABS: return abs(x);
    case TENON_ACTIVATION_EXP: return exp(x);
    case TENON_ACTIVATION_LOG: return x < 0 ? NOT_A_NUMBER : x == 0 ? -INFINITY : log(x);
    case TENON_ACTIVATION_SQRT: return x < 0 ? NOT_A_NUMBER : sqrt(x);
    case TENON_ACTIVATION_RECIPROCAL: return 1 / x;
    case TENON_ACTIVATION_ERF: return sign(x) * (1 - erf_complement(abs(x)));
    case TENON_ACTIVATION_FLOOR: return floor(x);
    case TENON_ACTIVATION_CEIL: return ceil(x);
  }
  return x;
}

float activate(float x) { return ACTIVATION == TENON_ACTIVATION_NONE || is_nan(x) ? x : activate_number(x); }

int64_t activate(int64_t wide) {
  int64_t x = result_type == TENON_I8 ? int64_t(int(wide) << 24 >> 24) : result_type == TENON_I32 ? int64_t(int(wide)) : wide;
  switch (ACTIVATION) {
    case TENON_ACTIVATION_RELU: return max(x, 0l);
    case TENON_ACTIVATION_CLIP: return min(max(x, saturate(ALPHA, TENON_I64)), saturate(BETA, TENON_I64));
    case TENON_ACTIVATION_NEGATE: return -x;
    case TENON_ACTIVATION_ABS: return abs(x);
    case TENON_ACTIVATION_NOT: return int64_t(x == 0);
  }
  return x;
}

float combine(uint how, float x, float y) {
  bool is_ordered = !is_nan(x) && !is_nan(y);
  switch (how) {
    case TENON_COMBINE_ADD: return x + y;
    case TENON_COMBINE_SUBTRACT: return x - y;
    case TENON_COMBINE_MULTIPLY: return x * y;
    case TENON_COMBINE_DIVIDE: return x / y;
    case TENON_COMBINE_POWER: return power(x, y);
    case TENON_COMBINE_MAX: return is_ordered ? max(x, y) : NOT_A_NUMBER;
    case TENON_COMBINE_MIN: return is_ordered ? min(x, y) : NOT_A_NUMBER;
    case TENON_COMBINE_EQUAL: return float(is_ordered && x == y);
    case TENON_COMBINE_LESS: return float(is_ordered && x < y);
  }
  return float(is_ordered && x <= y);
}

int64_t combine(uint how, int64_t x, int64_t y) {
  switch (how) {
    case TENON_COMBINE_ADD: return x + y;
    case TENON_COMBINE_SUBTRACT: return x - y;
    case TENON_COMBINE_MULTIPLY: return x * y;
    case TENON_COMBINE_DIVIDE: return y == 0 ? 0 : y == -1 ? -x : x / (y == 0 || y == -1 ? 1 : y);
    case TENON_COMBINE_MAX: return max(x, y);
    case TENON_COMBINE_MIN: return min(x, y);
    case TENON_COMBINE_EQUAL: return int64_t(x == y);
    case TENON_COMBINE_LESS: return int64_t(x < y);
  }
  return int64_t(x <= y);
}

float epilogue(float sum, float side_value, float bias_value) {
  float scaled = SCALE * sum + bias_value;
  return activate(side_type == TENON_TYPE_NONE ? scaled : scaled + SIDE_SCALE * side_value);
}

void put_with_epilogue(Index at, float sum) {
  put_real(at, epilogue(sum, real_or(side(), at, 0), real_or(bias(), at, 0)));
}
