// tenon-nvrtc LIBRARY OPTION...: compiles standard input to an image on standard output.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <iterator>

#include "plugins/cuda/nvrtc.hpp"

int main(int argc, char** argv) try {
  if (argc < 2 || !dlopen(argv[1], RTLD_LAZY)) return 2;
  std::ios::sync_with_stdio(false);
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  const std::vector<std::string> options(argv + 2, argv + argc);
  const tenon::gpu::Image image = tenon::cuda::compile_in_this_process(source, options);
  std::fwrite(image.data(), 1, image.size(), stdout);
  // NVRTC is slow to shut down.
  std::_Exit(std::fflush(stdout) != 0);
} catch (const std::exception&) {
  return 1;
}
