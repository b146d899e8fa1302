#include "support/error.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

namespace tenon {

void throw_error(tenon_status status, fmt::string_view format, fmt::format_args args) {
  throw Error(status, fmt::vformat(format, args));
}

tenon_status describe_current_exception(std::span<char> message) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    write_text(message, error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    write_text(message, "out of host memory");
    return TENON_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    write_text(message, error.what());
  } catch (...) {
    write_text(message, "an exception of unknown type");
  }
  return TENON_INTERNAL;
}

const char* status_name(tenon_status status) {
  static constexpr std::array kNames{
      "ok",          "invalid argument", "not found",        "already exists",
      "unsupported", "out of memory",    "out of addresses", "failed precondition",
      "queue full",  "cancelled",        "aborted",          "unavailable",
      "device lost", "internal error"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}

void write_text(std::span<char> field, std::string_view text) noexcept {
  size_t kept = std::min(text.size(), field.size() - 1);
  // A character of UTF-8 is kept whole or not at all.
  while (kept != 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;
  field[text.copy(field.data(), kept)] = '\0';
}

std::string_view read_text(std::span<const char> field) noexcept {
  return {field.data(), strnlen(field.data(), field.size())};
}

}  // namespace tenon
