#pragma once

namespace tbuf::detail {

/// Whether this byte's page belongs to a file or to shared memory, so that other addresses may
/// reach it too. The answer is no if the kernel does not tell.
bool is_in_file_mapping(const void* byte);

}  // namespace tbuf::detail
