#include "clients/onnx/tensor_reader.hpp"

#include <onnx.pb.h>

#include <algorithm>
#include <charconv>
#include <fstream>

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::TensorProto;

uint64_t parse_count(const ::onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    invalid("its external {} is \"{}\", not a number", entry.key(), text);
  }
  return count;
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

template <class Element, class Field>
std::string bytes_of(const Field& field) {
  const std::vector<Element> elements(field.begin(), field.end());
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

// The typed fields, as raw_data would hold them.
std::string read_fields(const TensorProto& tensor, size_t element_bytes) {
  switch (tensor.data_type()) {
    case TensorProto::FLOAT:
      return bytes_of<float>(tensor.float_data());
    case TensorProto::DOUBLE:
      return bytes_of<double>(tensor.double_data());
    case TensorProto::INT64:
      return bytes_of<int64_t>(tensor.int64_data());
    case TensorProto::INT32:
      return bytes_of<int32_t>(tensor.int32_data());
    default:
      return element_bytes == 2 ? bytes_of<uint16_t>(tensor.int32_data())
                                : bytes_of<uint8_t>(tensor.int32_data());
  }
}

std::string narrow_doubles(std::string_view bytes) {
  std::vector<double> elements(bytes.size() / sizeof(double));
  bytes.copy(reinterpret_cast<char*>(elements.data()), bytes.size());
  return bytes_of<float>(elements);
}

}  // namespace

tenon_type type_from_onnx(int64_t element_type) {
  switch (element_type) {
    case TensorProto::FLOAT:
      return TENON_F32;
    case TensorProto::FLOAT16:
      return TENON_F16;
    case TensorProto::BFLOAT16:
      return TENON_BF16;
    case TensorProto::INT8:
      return TENON_I8;
    case TensorProto::INT32:
      return TENON_I32;
    case TensorProto::INT64:
      return TENON_I64;
    case TensorProto::BOOL:
      return TENON_BOOL;
    default:
      const std::string name = TensorProto::DataType_Name(
          static_cast<TensorProto::DataType>(static_cast<int>(element_type)));
      unsupported("the element type {} is not supported",
                  name.empty() ? std::to_string(element_type) : name);
  }
}

Symbol constant_symbol(Builder& builder, tenon_type type, const Extents& shape, const void* data) {
  const uint64_t bytes = count_elements(shape) * bytes_per_element(type);
  const Value value = bytes ? builder.constant(Shape(type, shape), data, bytes) : 0;
  return {value, type, shape, value};
}

TensorReader::TensorReader(const fs::path& model_file, const RawWeights& weights)
    : weights_(weights), folder_(fs::weakly_canonical(fs::absolute(model_file).parent_path())) {
  std::error_code is_a_pipe;
  linked_folder_ = fs::canonical(model_file, is_a_pipe).parent_path();
  if (is_a_pipe) linked_folder_ = folder_;
}

Symbol TensorReader::read(Builder& builder, const TensorProto& tensor) const {
  try {
    const bool is_double = tensor.data_type() == TensorProto::DOUBLE;
    const tenon_type type = is_double ? tenon_type{TENON_F32} : type_from_onnx(tensor.data_type());
    const size_t element_bytes = is_double ? sizeof(double) : bytes_per_element(type);
    const Extents shape(tensor.dims().begin(), tensor.dims().end());
    const uint64_t bytes = count_elements(shape) * element_bytes;
    std::string own;
    std::string_view data;
    if (tensor.data_location() == TensorProto::EXTERNAL) {
      data = own = read_external(tensor, bytes);
    } else if (const auto raw = weights_.of(tensor)) {
      data = *raw;
    } else {
      data = own = read_fields(tensor, element_bytes);
    }
    if (data.size() != bytes) {
      invalid("it has {} bytes, and its shape {} needs {}", data.size(), text_of(shape), bytes);
    }
    if (is_double) data = own = narrow_doubles(data);
    Symbol symbol = constant_symbol(builder, type, shape, data.data());
    symbol.is_double = is_double;
    return symbol;
  } catch (const Exception& error) {
    throw Exception(error.status(),
                    fmt::format("the tensor \"{}\": {}", tensor.name(), error.what()).c_str());
  }
}

fs::path TensorReader::locate(const std::string& location) const {
  // An exporter on Windows writes its own separator.
  std::string portable = location;
  std::ranges::replace(portable, '\\', '/');
  const fs::path named = (folder_ / portable).lexically_normal();
  std::error_code missing;
  const fs::path file = fs::canonical(named, missing);
  if (!is_within(named, folder_) ||
      (!missing && !is_within(file, folder_) && file.parent_path() != linked_folder_)) {
    invalid("its external file \"{}\" is outside the model's folder", location);
  }
  if (missing)
    invalid("its external file {} cannot be read: {}", named.native(), missing.message());
  if (!fs::is_regular_file(file))
    invalid("its external file {} is not a plain file", named.native());
  return file;
}

std::string TensorReader::read_external(const TensorProto& tensor, uint64_t bytes) const {
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length" && parse_count(entry) != bytes) {
      invalid("its external length is {}, and its shape needs {}", entry.value(), bytes);
    }
  }
  const fs::path path = locate(location);
  const uint64_t size = fs::file_size(path);
  if (offset > size || bytes > size - offset) {
    invalid("its external file {} is cut short: it has {} bytes, and {} are needed from offset {}",
            path.native(), size, bytes, offset);
  }
  std::string data(bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(offset).read(data.data(), bytes)) {
    invalid("its external file {} cannot be read: {}", path.native(), strerror(errno));
  }
  return data;
}

}  // namespace tenon::onnx
