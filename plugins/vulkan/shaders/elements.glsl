// Loading and storing elements by the rules of plugin.h. Vulkan leaves rounding and NaN to the
// driver, so both are done on the bits.
#define MEMORY(bytes, element) \
  layout(buffer_reference, std430, buffer_reference_align = bytes) readonly buffer In##bytes { element value; }; \
  layout(buffer_reference, std430, buffer_reference_align = bytes) writeonly buffer Out##bytes { element value; };
MEMORY(1, int8_t)
MEMORY(2, uint16_t)
MEMORY(4, uint)
MEMORY(8, uvec2)
MEMORY(16, uvec4)

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

bool is_float(uint type) { return type == TENON_F32 || type == TENON_F16 || type == TENON_BF16; }
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_minus_infinity(float x) { return floatBitsToUint(x) == 0xFF800000u; }

uint64_t address_of(Operand x, uint offset) {
  uint bytes = x.type == TENON_I64 ? 8 : x.type == TENON_F32 || x.type == TENON_I32 ? 4 : is_float(x.type) ? 2 : 1;
  return x.address + uint64_t(offset) * bytes;
}

uint to_f16(float x) {
  uint bits = floatBitsToUint(x);
  uint size = bits & 0x7FFFFFFFu;
  uint normal = (size - 0x38000000u + 0xFFFu + (size >> 13 & 1)) >> 13;
  uint subnormal = uint(roundEven(min(abs(x), 1.0) * 16777216.0));
  uint rest = mix(mix(min(normal, 0x7C00u), subnormal, size < 0x38800000u), 0x7E00u, size > 0x7F800000u);
  return (bits >> 16 & 0x8000u) | rest;
}

uint to_bf16(float x) {
  uint bits = floatBitsToUint(x);
  return is_nan(x) ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16;
}

uint to_16_bits(float x) { return result_type == TENON_F16 ? to_f16(x) : to_bf16(x); }

int64_t load_integer(Operand x, uint offset) {
  uint64_t address = address_of(x, offset);
  if (x.type == TENON_I32) return int64_t(int(In4(address).value));
  if (x.type == TENON_I64) return int64_t(packUint2x32(In8(address).value));
  return int64_t(int(In1(address).value));
}

float load_real(Operand x, uint offset) {
  uint64_t address = address_of(x, offset);
  if (x.type == TENON_F32) return uintBitsToFloat(In4(address).value);
  uint bits = uint(In2(address).value);
  return x.type == TENON_F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits << 16);
}

void store_integer(uint offset, int64_t value) {
  uint64_t address = address_of(result(), offset);
  if (result_type == TENON_I64) {
    Out8(address).value = unpackUint2x32(uint64_t(value));
  } else if (result_type == TENON_I32) {
    Out4(address).value = uint(value);
  } else {
    Out1(address).value = int8_t(result_type == TENON_BOOL ? int(value != 0) : int(value));
  }
}

void store_real(uint offset, float value) {
  uint64_t address = address_of(result(), offset);
  if (result_type == TENON_F32) {
    Out4(address).value = floatBitsToUint(value);
  } else {
    Out2(address).value = uint16_t(to_16_bits(value));
  }
}

float real_at(Operand x, Index index) { return load_real(x, offset_of(x, index)); }
float real_or(Operand x, Index index, float absent) { return x.type == TENON_TYPE_NONE ? absent : real_at(x, index); }
int64_t integer_at(Operand x, Index index) { return load_integer(x, offset_of(x, index)); }
void put_real(Index index, float value) { store_real(offset_of(result(), index), value); }
void put_integer(Index index, int64_t value) { store_integer(offset_of(result(), index), value); }

int64_t saturate(float x, uint type) {
  uint bits = type == TENON_I8 ? 7 : type == TENON_I32 ? 31 : 63;
  int64_t largest = int64_t((uint64_t(1) << bits) - 1);
  float limit = uintBitsToFloat((127 + bits) << 23);
  return is_nan(x) ? 0 : x >= limit ? largest : x <= -limit ? -largest - 1 : int64_t(x);
}
