// Passes a frame to a second process with no copy: only a descriptor crosses the socket.
//
//   share_frame                 shareable cpu memory, as a memfd
//   share_frame phys:heap       a dma-buf, which a driver could take as well
#include <sys/socket.h>
#include <sys/wait.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <system_error>

namespace {

const tbuf::TensorDesc frame_desc("frame", {1, 1080, 1920, 3}, tbuf::DType::uint8);

void check(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

/// A handle on a Unix socket. The kernel gives the receiver its own number for the descriptor.
struct Message {
  tbuf::MemoryHandle handle{};
  iovec body{&handle, sizeof handle};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr header{
      .msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

void send_handle(int socket, const tbuf::MemoryHandle& handle) {
  Message message{handle};
  const int descriptor = static_cast<int>(handle.value);
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  check(sendmsg(socket, &message.header, 0) > 0, "sendmsg");
}

/// Nothing if the sender gave up.
std::optional<tbuf::MemoryHandle> receive_handle(int socket) {
  Message message;
  check(recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC) >= 0, "recvmsg");
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr) return std::nullopt;
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  message.handle.value = descriptor;
  return message.handle;
}

/// The second process: inverts the frame where it lies.
int consume(int socket, const char* uri) {
  const std::optional<tbuf::MemoryHandle> handle = receive_handle(socket);
  if (!handle) return 1;
  const auto frame =
      tbuf::TensorBuffer::import_memory(frame_desc, *handle, tbuf::Device::open(uri));
  close(static_cast<int>(handle->value));
  auto pixels = frame->modify<std::uint8_t>();
  for (std::uint8_t& value : pixels) value = 255 - value;
  pixels.commit();
  return 0;
}

int produce(int socket, const char* uri, pid_t consumer) {
  using Type = tbuf::MemoryHandle::Type;
  const tbuf::Device device = tbuf::Device::open(uri);
  const auto frame = tbuf::TensorBuffer::create(frame_desc, device);
  frame->fill_bytes(55);

  const auto handle = frame->export_memory(device.backend() == "cpu" ? Type::memfd : Type::dma_buf);
  send_handle(socket, handle);
  close(static_cast<int>(handle.value));
  check(waitpid(consumer, nullptr, 0) == consumer, "waitpid");

  const auto pixels = frame->read<std::uint8_t>();
  const std::size_t inverted = std::ranges::count(pixels, 200);
  std::cout << "On " << device.uri() << ", the second process inverted " << inverted << " of "
            << pixels.size() << " bytes in place.\n";
  return inverted == pixels.size() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const char* const uri = argc > 1 ? argv[1] : "cpu?shareable=1";
  int sockets[2];
  check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "socketpair");
  const pid_t consumer = fork();  // Before there is a frame, so that it inherits none.
  check(consumer >= 0, "fork");
  close(sockets[consumer == 0 ? 0 : 1]);
  return consumer == 0 ? consume(sockets[1], uri) : produce(sockets[0], uri, consumer);
} catch (const std::exception& error) {
  std::cerr << "share_frame: " << error.what() << '\n';
  return 1;
}
