// Convolution and pooling.
#include <algorithm>

#include "clients/onnx/node.hpp"

namespace tenon::onnx {
namespace {

int32_t narrow(int64_t value, int32_t least, const char* name) {
  constexpr int64_t kLargest = 1 << 20;
  if (value < least || value > kLargest)
    invalid("{} is {}, and must be from {} to {}", name, value, least, kLargest);
  return static_cast<int32_t>(value);
}

// The attributes that these operators share.
class WindowReader {
 public:
  explicit WindowReader(Node& node)
      : node_(node), axes_(node.rank() - 2), padding_(node.text("auto_pad", "NOTSET")) {
    if (axes_ < 1 || axes_ > TENON_MAX_SPATIAL_RANK)
      unsupported("rank {} is not supported", node.rank());
    if (!pads_to_same() && padding_ != "NOTSET" && padding_ != "VALID")
      invalid("\"{}\" is not a padding", padding_);
    std::ranges::copy(read("strides", axes_, 1), window.stride);
    std::ranges::copy(read("dilations", axes_, 1), window.dilation);
    const std::vector<int32_t> pads = read("pads", 2 * axes_, 0);
    if (!pads_by_hand()) return;
    std::copy_n(pads.begin(), axes_, window.pad_before);
    std::copy_n(pads.begin() + axes_, axes_, window.pad_after);
  }

  std::vector<int32_t> read(const char* attribute, size_t count, int32_t least) {
    const Extents given = node_.list(attribute).value_or(Extents(count, least));
    if (given.size() != count)
      invalid("{} has {} entries, and must have {}", attribute, given.size(), count);
    std::vector<int32_t> values;
    for (const int64_t value : given) values.push_back(narrow(value, least, attribute));
    return values;
  }

  Extents take_filter() {
    if (node_.rank(1) != node_.rank()) invalid("the filter and the input differ in rank");
    const Extents taps(node_.shape(1).begin() + 2, node_.shape(1).end());
    if (node_.list("kernel_shape").value_or(taps) != taps)
      invalid("kernel_shape is not the filter's, {}", text_of(taps));
    window.groups = narrow(node_.integer("group", 1), 1, "group");
    return taps;
  }

  int64_t axes() const { return axes_; }
  bool pads_to_same() const { return padding_ == "SAME_UPPER" || padding_ == "SAME_LOWER"; }
  bool pads_by_hand() const { return padding_ == "NOTSET"; }

  // The input that `positions` windows cover.
  int64_t reach(int64_t axis, int64_t positions, int64_t taps) const {
    return (positions - 1) * window.stride[axis] + (taps - 1) * window.dilation[axis] + 1;
  }

  void share_padding(int64_t axis, int64_t total) {
    const int32_t both = narrow(std::max<int64_t>(total, 0), 0, "the padding");
    window.pad_before[axis] = padding_ == "SAME_UPPER" ? both / 2 : both - both / 2;
    window.pad_after[axis] = both - window.pad_before[axis];
  }

  void pad_automatically(const Extents& taps) {
    for (int64_t axis = 0; axis < axes_ && pads_to_same(); ++axis) {
      const int64_t extent = node_.shape()[axis + 2];
      share_padding(axis, reach(axis, (extent - 1) / window.stride[axis] + 1, taps[axis]) - extent);
    }
  }

  Window window;

 private:
  Node& node_;
  int64_t axes_;
  std::string padding_;
};

void convolution(Node& node) {
  WindowReader reader(node);
  reader.pad_automatically(reader.take_filter());
  node.give(
      node.build.convolution(node.value(0), node.value(1), node.value_or_none(2), reader.window));
}

void transposed_convolution(Node& node) {
  WindowReader reader(node);
  const Window& window = reader.window;
  const Extents taps = reader.take_filter();
  const std::vector<int32_t> extra = reader.read("output_padding", reader.axes(), 0);
  const std::optional<Extents> wanted = node.list("output_shape");
  if (wanted && std::ssize(*wanted) < reader.axes()) invalid("output_shape is too short");
  Extents extents;
  for (int64_t axis = 0; axis < reader.axes(); ++axis) {
    const int64_t given = node.shape()[axis + 2];
    const int64_t full = reader.reach(axis, given, taps[axis]) + extra[axis];
    if (wanted || reader.pads_to_same()) {
      extents.push_back(wanted ? count_elements({wanted->end()[axis - reader.axes()]})
                               : given * window.stride[axis]);
      // The specification, its reference and onnxruntime give three different answers.
      if (!wanted && full < extents.back())
        unsupported("auto_pad with a stride that is longer than the filter is not supported");
      reader.share_padding(axis, full - extents.back());
    } else {
      extents.push_back(full - window.pad_before[axis] - window.pad_after[axis]);
    }
  }
  Value y = node.build.convolution_data_gradient(node.value(0), node.value(1), window, extents);
  if (node.has(2)) {
    Extents per_channel(reader.axes() + 1, 1);
    per_channel[0] = count_elements(node.shape(2));
    y = node.build.add(y, node.build.reshape(node.value(2), per_channel));
  }
  node.give(y);
}

void pool(Node& node, tenon_reduction reduction) {
  WindowReader reader(node);
  const std::vector<int32_t> taps = reader.read("kernel_shape", reader.axes(), 1);
  std::ranges::copy(taps, reader.window.extents);
  reader.pad_automatically({taps.begin(), taps.end()});
  reader.window.round_up = node.integer("ceil_mode", 0) && reader.pads_by_hand();
  node.give(node.build.pool(node.value(), reduction, reader.window));
}

void max_pool(Node& node) {
  node.ignore("storage_order");  // of the indices, which are not given
  pool(node, TENON_REDUCTION_MAX);
}

void average_pool(Node& node) {
  pool(node,
       node.integer("count_include_pad", 0) ? TENON_REDUCTION_PADDED_MEAN : TENON_REDUCTION_MEAN);
}

template <tenon_reduction Reduction>
void global_pool(Node& node) {
  Extents axes;
  for (int64_t axis = 2; axis < node.rank(); ++axis) axes.push_back(axis);
  node.give(node.build.reduce(Reduction, node.value(), axes, true));
}

constexpr Operator kWindowOperators[] = {
    {"AveragePool", 1, average_pool},
    {"Conv", 3, convolution},
    {"ConvTranspose", 3, transposed_convolution},
    {"GlobalAveragePool", 1, global_pool<TENON_REDUCTION_MEAN>},
    {"GlobalMaxPool", 1, global_pool<TENON_REDUCTION_MAX>},
    {"MaxPool", 1, max_pool},
};

}  // namespace

std::span<const Operator> window_operators() { return kWindowOperators; }

}  // namespace tenon::onnx
