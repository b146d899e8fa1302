// Up to eight floats at a time. Memory reaches its rate only with wide accesses, many at once.
#define Run mat2x4
#define AT(run, i) run[(i) / 4][(i) % 4]

Run run_of(float x) { return Run(vec4(x), vec4(x)); }

vec4 widen(uint type, uvec2 bits) {
  if (type == TENON_F16) return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
  return uintBitsToFloat(uvec4(bits.x << 16, bits.x & 0xFFFF0000u, bits.y << 16, bits.y & 0xFFFF0000u));
}

uvec2 narrow(vec4 x) {
  return uvec2(to_16_bits(x.x) | to_16_bits(x.y) << 16, to_16_bits(x.z) | to_16_bits(x.w) << 16);
}

vec4 load_four(Operand x, uint offset) {
  if (x.type == TENON_F32) return uintBitsToFloat(In16(address_of(x, offset)).value);
  return widen(x.type, In8(address_of(x, offset)).value);
}

// Zeros follow the first `held`, which are all of them if the operand has runs.
Run load_run(Operand x, uint offset, uint width, uint held) {
  Run run = run_of(0);
  if (x.type == TENON_TYPE_NONE) return run;
  if (x.run == 8) {
    uvec4 bits = In16(address_of(x, offset)).value;
    return Run(widen(x.type, bits.xy), widen(x.type, bits.zw));
  }
  if (x.run == 4) return Run(load_four(x, offset), width == 8 ? load_four(x, offset + 4) : vec4(0));
  [[unroll]] for (uint i = 0; i < 8; ++i) {
    if (i < width) {
      float value = load_real(x, i < held ? offset + i * x.step : 0);
      AT(run, i) = i < held ? value : 0;
    }
  }
  return run;
}

Run run_at(Operand x, Index index, uint width) { return load_run(x, offset_of(x, index), width, width); }

void store_four(uint offset, vec4 values) {
  if (result_type == TENON_F32) {
    Out16(address_of(result(), offset)).value = floatBitsToUint(values);
  } else {
    Out8(address_of(result(), offset)).value = narrow(values);
  }
}

void put_run(Index index, Run run, uint width) {
  uint offset = offset_of(result(), index);
  if (result_run == 8) {
    Out16(address_of(result(), offset)).value = uvec4(narrow(run[0]), narrow(run[1]));
  } else if (result_run == 4) {
    store_four(offset, run[0]);
    if (width == 8) store_four(offset + 4, run[1]);
  } else {
    [[unroll]] for (uint i = 0; i < width; ++i) store_real(offset + i * result_step, AT(run, i));
  }
}
