#include "hal/src/api/module_handle.hpp"

using namespace tenon;
using namespace tenon::api;
using namespace tenon::program;

namespace {

template <class Make>
tenon_status build(tenon_module* module, const char* what, std::initializer_list<Value> needed,
                   std::initializer_list<Value> optional, tenon_value* out_value,
                   const Make& make) {
  return guarded([&] {
    tenon_value& out = need(out_value, "out_value");
    out = need(module, "module").build(what, needed, optional, make);
  });
}

Extents read_list(const int64_t* items, uint32_t count, const char* parameter) {
  require(count <= TENON_MAX_RANK, "{} has {} entries, above the limit of {}", parameter, count,
          TENON_MAX_RANK);
  return count == 0 ? Extents() : Extents(&need(items, parameter), items + count);
}

tenon_window read_window(const tenon_window* window) {
  return read_request(window, TENON_SIZE_THROUGH(tenon_window, round_up), TENON_WINDOW_SIZE,
                      "window");
}

tenon_problem_flags read_flags(tenon_problem_flags flags) {
  require_known_flags(flags, 2 * TENON_PROBLEM_LOGARITHM - 1, "problem");
  return flags;
}

}  // namespace

tenon_status tenon_module_create(tenon_module** out_module) {
  return guarded([&] {
    tenon_module*& out = need(out_module, "out_module");
    out = new tenon_module;
  });
}

void tenon_module_destroy(tenon_module* module) {
  if (is_usable(module)) delete module;
}

tenon_status tenon_module_shape(const tenon_module* module, tenon_value value,
                                tenon_shape* out_shape) {
  return guarded([&] { need(out_shape, "out_shape") = need(module, "module").shape(value); });
}

tenon_status tenon_module_evaluate(tenon_module* module, tenon_value value, void* out_data,
                                   uint64_t bytes) {
  return guarded([&] {
    need(module, "module")
        .evaluate(value, &need(static_cast<std::byte*>(out_data), "out_data"), bytes);
  });
}

tenon_status tenon_module_constant(tenon_module* module, const tenon_shape* shape, const void* data,
                                   uint64_t bytes, tenon_value* out_value) {
  return build(module, "constant", {}, {}, out_value, [&](Builder& builder) {
    const Extents extents = checked_extents(need(shape, "shape"));
    const tenon_layout layout = dense_layout(shape->type, extents);
    require(bytes == span_bytes(layout), "{} takes {} bytes, not {}", describe(layout),
            span_bytes(layout), bytes);
    return builder.constant(shape->type, extents,
                            &need(static_cast<const std::byte*>(data), "data"));
  });
}

tenon_status tenon_module_input(tenon_module* module, const char* name, const tenon_shape* shape,
                                tenon_input_flags flags, tenon_value* out_value) {
  return guarded([&] {
    tenon_value& out = need(out_value, "out_value");
    require_known_flags(flags, TENON_INPUT_STATIC, "input");
    out =
        need(module, "module").add_input(need_text(name, "name"), need(shape, "shape"), flags != 0);
  });
}

tenon_status tenon_module_function(tenon_module* module, const char* name,
                                   const tenon_output* outputs, uint32_t count) {
  return guarded([&] {
    std::vector<std::string> names;
    std::vector<Value> values;
    for (uint32_t index = 0; index < count; ++index) {
      const tenon_output& output = (&need(outputs, "outputs"))[index];
      names.emplace_back(need_text(output.name, "an output's name"));
      values.push_back(output.value);
    }
    need(module, "module")
        .add_function(need_text(name, "name"), std::move(names), std::move(values));
  });
}

tenon_status tenon_module_convolution(tenon_module* module, tenon_value x, tenon_value filter,
                                      tenon_value bias, const tenon_window* window,
                                      tenon_value* out_value) {
  return build(module, "convolution", {x, filter}, {bias}, out_value, [&](Builder& builder) {
    return builder.convolution(x, filter, bias, read_window(window));
  });
}

tenon_status tenon_module_convolution_data_gradient(tenon_module* module, tenon_value y,
                                                    tenon_value filter, const tenon_window* window,
                                                    const int64_t* extents,
                                                    tenon_value* out_value) {
  return build(module, "convolution data gradient", {y, filter}, {}, out_value,
               [&](Builder& builder) {
                 const uint32_t axes =
                     std::clamp<size_t>(builder[y].shape.size(), 2, 2 + TENON_MAX_SPATIAL_RANK) - 2;
                 return builder.convolution_data_gradient(y, filter, read_window(window),
                                                          read_list(extents, axes, "extents"));
               });
}

tenon_status tenon_module_matmul(tenon_module* module, tenon_value a, tenon_value b,
                                 tenon_value* out_value) {
  return build(module, "matmul", {a, b}, {}, out_value,
               [&](Builder& builder) { return builder.matmul(a, b); });
}

tenon_status tenon_module_batch_norm(tenon_module* module, tenon_value x, tenon_value scale,
                                     tenon_value bias, tenon_value mean, tenon_value variance,
                                     float epsilon, tenon_value* out_value) {
  return build(module, "batch norm", {x, scale, bias, mean, variance}, {}, out_value,
               [&](Builder& builder) {
                 return builder.batch_norm(x, scale, bias, mean, variance, epsilon);
               });
}

tenon_status tenon_module_pool(tenon_module* module, tenon_value x, tenon_reduction reduction,
                               const tenon_window* window, tenon_value* out_value) {
  return build(module, "pool", {x}, {}, out_value,
               [&](Builder& builder) { return builder.pool(x, reduction, read_window(window)); });
}

tenon_status tenon_module_unary(tenon_module* module, tenon_activation activation, tenon_value x,
                                float alpha, float beta, tenon_value* out_value) {
  return build(module, "unary", {x}, {}, out_value,
               [&](Builder& builder) { return builder.unary(activation, x, alpha, beta); });
}

tenon_status tenon_module_binary(tenon_module* module, tenon_combine combine, tenon_value a,
                                 tenon_value b, tenon_value* out_value) {
  return build(module, "binary", {a, b}, {}, out_value,
               [&](Builder& builder) { return builder.binary(combine, a, b); });
}

tenon_status tenon_module_select(tenon_module* module, tenon_value condition, tenon_value a,
                                 tenon_value b, tenon_value* out_value) {
  return build(module, "select", {condition, a, b}, {}, out_value,
               [&](Builder& builder) { return builder.select(condition, a, b); });
}

tenon_status tenon_module_reduce(tenon_module* module, tenon_reduction reduction, tenon_value x,
                                 const int64_t* axes, uint32_t count, uint32_t keep_axes,
                                 tenon_value* out_value) {
  return build(module, "reduce", {x}, {}, out_value, [&](Builder& builder) {
    return builder.reduce(reduction, x, read_list(axes, count, "axes"), keep_axes != 0);
  });
}

tenon_status tenon_module_softmax(tenon_module* module, tenon_value x, int64_t axis,
                                  tenon_problem_flags flags, tenon_value* out_value) {
  return build(module, "softmax", {x}, {}, out_value,
               [&](Builder& builder) { return builder.softmax(x, axis, read_flags(flags)); });
}

tenon_status tenon_module_layer_norm(tenon_module* module, tenon_value x, tenon_value scale,
                                     tenon_value bias, int64_t first_axis, float epsilon,
                                     tenon_value* out_value) {
  return build(module, "layer norm", {x}, {scale, bias}, out_value, [&](Builder& builder) {
    return builder.layer_norm(x, scale, bias, first_axis, epsilon);
  });
}

tenon_status tenon_module_attention(tenon_module* module, tenon_value query, tenon_value key,
                                    tenon_value value, tenon_value bias, float scale,
                                    tenon_problem_flags flags, tenon_value* out_value) {
  return build(module, "attention", {query, key, value}, {bias}, out_value, [&](Builder& builder) {
    return builder.attention(query, key, value, bias, scale, read_flags(flags));
  });
}

tenon_status tenon_module_gather(tenon_module* module, tenon_value x, tenon_value indices,
                                 int64_t axis, tenon_value* out_value) {
  return build(module, "gather", {x, indices}, {}, out_value,
               [&](Builder& builder) { return builder.gather(x, indices, axis); });
}

tenon_status tenon_module_convert(tenon_module* module, tenon_value x, tenon_type type,
                                  tenon_value* out_value) {
  return build(module, "convert", {x}, {}, out_value,
               [&](Builder& builder) { return builder.convert(x, type); });
}

tenon_status tenon_module_reshape(tenon_module* module, tenon_value x, const int64_t* extents,
                                  uint32_t rank, tenon_value* out_value) {
  return build(module, "reshape", {x}, {}, out_value, [&](Builder& builder) {
    return builder.reshape(x, read_list(extents, rank, "extents"));
  });
}

tenon_status tenon_module_transpose(tenon_module* module, tenon_value x, const int64_t* order,
                                    uint32_t rank, tenon_value* out_value) {
  return build(module, "transpose", {x}, {}, out_value, [&](Builder& builder) {
    return builder.transpose(x, read_list(order, rank, "order"));
  });
}

tenon_status tenon_module_slice(tenon_module* module, tenon_value x, int64_t axis, int64_t start,
                                int64_t count, int64_t step, tenon_value* out_value) {
  return build(module, "slice", {x}, {}, out_value,
               [&](Builder& builder) { return builder.slice(x, axis, start, count, step); });
}

tenon_status tenon_module_broadcast(tenon_module* module, tenon_value x, const int64_t* extents,
                                    uint32_t rank, tenon_value* out_value) {
  return build(module, "broadcast", {x}, {}, out_value, [&](Builder& builder) {
    return builder.broadcast(x, read_list(extents, rank, "extents"));
  });
}

tenon_status tenon_module_concat(tenon_module* module, const tenon_value* parts, uint32_t count,
                                 int64_t axis, tenon_value* out_value) {
  return guarded([&] {
    tenon_value& out = need(out_value, "out_value");
    require(count >= 1 && count <= TENON_MAX_VALUES, "concat: there are {} parts", count);
    const std::vector<Value> list(&need(parts, "parts"), parts + count);
    out = need(module, "module").build("concat", list, {}, [&](Builder& builder) {
      return builder.concat(list, axis);
    });
  });
}

tenon_status tenon_module_pad(tenon_module* module, tenon_value x, const int64_t* before,
                              const int64_t* after, uint32_t rank, tenon_value fill,
                              tenon_value* out_value) {
  return build(module, "pad", {x}, {fill}, out_value, [&](Builder& builder) {
    return builder.pad(x, read_list(before, rank, "before"), read_list(after, rank, "after"), fill);
  });
}
