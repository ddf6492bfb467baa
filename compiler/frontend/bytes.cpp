#include "compiler/frontend/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "compiler/frontend/refuse.h"

namespace ingot::compiler {

Bytes map_file(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    refuse("this is a directory, not a file; if it is an unzipped archive, zip it again");
  }
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) refuse("{}", error.message());
  if (size == 0) refuse("the file is empty");

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse("{}", std::strerror(errno));
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int cause = errno;
  close(descriptor);
  if (address == MAP_FAILED) refuse("{}", std::strerror(cause));
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

}  // namespace ingot::compiler
