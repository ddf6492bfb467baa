#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <memory>

#include "control.h"
#include "violation.h"

namespace emulator {
namespace {

/// What cudaMalloc promises, and no more.
constexpr std::size_t kAlignment = 256;
/// A multiple of every page size.
constexpr std::size_t kGuardBytes = 1 << 16;
constexpr std::size_t kAddressSpaceBytes = std::size_t{1} << 38;

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

char* map(void* address, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
  void* data = mmap(address, bytes, protection, flags, -1, 0);
  if (data == MAP_FAILED) violation("the host cannot map %zu bytes", bytes);
  return static_cast<char*>(data);
}

struct Pages {
  std::size_t bytes;
  std::unique_ptr<Allocation> allocation;
};

void on_segmentation_fault(int number, siginfo_t* details, void* context);

struct AddressSpace {
  char* begin = map(nullptr, kAddressSpaceBytes, PROT_NONE);
  char* unused = begin + kGuardBytes;
  std::map<char*, Pages> pages;
  struct sigaction outer_handler = {};
  bool is_open = false;

  AddressSpace() {
    struct sigaction action = {};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &outer_handler);
  }

  void set_open(bool open) {
    is_open = open;
    for (const auto& [first, entry] : pages) {
      if (entry.allocation->device == kHost) continue;
      mprotect(first, entry.bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
    }
  }
};

/// Never destroyed, since the program's static objects may free memory at exit.
AddressSpace& space() {
  static auto* const space = new AddressSpace();
  return *space;
}

void on_segmentation_fault(int number, siginfo_t* details, void* /*context*/) {
  const std::size_t offset = static_cast<char*>(details->si_addr) - space().begin;
  if (offset >= kAddressSpaceBytes) {
    // The instruction runs again, and faults into the program's own handler.
    sigaction(number, &space().outer_handler, nullptr);
    return;
  }
  if (space().is_open) violation("the device touches %p, outside any allocation", details->si_addr);
  violation("host code touches %p, which is device memory or has been freed", details->si_addr);
}

}  // namespace

Mapping::Mapping(std::size_t bytes)
    : data_(map(nullptr, bytes, PROT_READ | PROT_WRITE)), bytes_(bytes) {}

Mapping::~Mapping() { munmap(data_, bytes_); }

void* allocate(std::size_t bytes, int device) {
  if (bytes > kAddressSpaceBytes) return nullptr;
  if (device != kHost && counters().device_bytes + bytes > settings().memory_bytes) return nullptr;
  char* const first = space().unused;
  const std::size_t page_bytes = round_up(bytes, kGuardBytes);
  space().unused += page_bytes + 2 * kGuardBytes;
  if (space().unused > space().begin + kAddressSpaceBytes) violation("addresses have run out");

  char* const data = first + page_bytes - round_up(bytes, kAlignment);
  mprotect(first, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(data, kPoison, round_up(bytes, kAlignment));
  if (device != kHost) {
    mprotect(first, page_bytes, PROT_NONE);
    counters().device_bytes += bytes;
  }
  space().pages[first] = {page_bytes, std::make_unique<Allocation>(data, bytes, device)};
  ++counters().allocations;
  ++counters().live_objects;
  return data;
}

void release(const Allocation& allocation) {
  if (allocation.device != kHost) counters().device_bytes -= allocation.bytes;
  --counters().live_objects;
  const auto entry = std::prev(space().pages.upper_bound(allocation.begin));
  map(entry->first, entry->second.bytes, PROT_NONE);
  space().pages.erase(entry);
}

const Allocation* allocation_near(const void* address) {
  char* const place = static_cast<char*>(const_cast<void*>(address));
  const auto after = space().pages.upper_bound(place + kGuardBytes);
  if (after == space().pages.begin()) return nullptr;
  const auto& [first, entry] = *std::prev(after);
  return place < first + entry.bytes + kGuardBytes ? entry.allocation.get() : nullptr;
}

const Allocation* allocation_at(const void* address) {
  const Allocation* allocation = allocation_near(address);
  return allocation != nullptr && allocation->holds(address, 1) ? allocation : nullptr;
}

void require_device_range(const char* what, const void* address, std::size_t bytes, int device) {
  if (bytes == 0) return;
  const Allocation* allocation = allocation_near(address);
  if (allocation == nullptr || allocation->device != device) {
    violation("%s is at %p, which is not memory of device %d", what, address, device);
  }
  if (!allocation->holds(address, bytes)) {
    violation("%s is out of bounds: %zu bytes at offset %td of an allocation of %zu", what, bytes,
              static_cast<const char*>(address) - allocation->begin, allocation->bytes);
  }
}

OpenDeviceMemory::OpenDeviceMemory() { space().set_open(true); }

OpenDeviceMemory::~OpenDeviceMemory() { space().set_open(false); }

}  // namespace emulator
