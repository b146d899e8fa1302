// Launches a kernel of our own, then records it and replays it.
//   example_custom_kernel host build/kernels/scale.so
//   example_custom_kernel cuda build/kernels/scale.ptx
//   example_custom_kernel vulkan build/kernels/scale.spv
#include <cstdio>
#include <fstream>
#include <tenon/cpp/copy.hpp>
#include <tenon/cpp/kernel.hpp>
#include <tenon/cpp/memory.hpp>
#include <tenon/cpp/placement.hpp>

struct ScaleArguments {
  tenon_address values;
  uint32_t count;
  float factor;
};

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s DEVICE IMAGE\n", argv[0]);
    return 2;
  }
  std::ifstream file(argv[2], std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot read ") + argv[2]);
  const std::vector<char> image(std::istreambuf_iterator<char>(file), {});

  const tenon::Runtime runtime;
  const tenon::Device device = tenon::find_device(runtime, argv[1]);
  const tenon::Kernel scale(tenon::Library(device, image.data(), image.size()), "scale");

  constexpr uint32_t kCount = 1 << 20;
  std::vector<float> values(kCount, 1);
  const tenon::Stream stream(device);
  const tenon::Buffer buffer(device, kCount * sizeof(float), stream);
  const tenon::Launch shape(kCount / 256, 256);
  tenon::upload(stream, buffer.address(), values.data(), buffer.bytes());
  scale.launch(stream, shape, ScaleArguments{buffer.address(), kCount, 3});

  stream.begin_recording();
  scale.launch(stream, shape, ScaleArguments{buffer.address(), kCount, 2});
  const tenon::Graph doubling = stream.end_recording();
  for (int i = 0; i < 4; ++i) stream.replay(doubling);

  tenon::download(stream, values.data(), buffer.address(), buffer.bytes());
  stream.synchronize();
  std::printf("%s: 1 * 3 * 2^4 = %g\n", device.name().c_str(), values.back());
  return values == std::vector<float>(kCount, 48) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
