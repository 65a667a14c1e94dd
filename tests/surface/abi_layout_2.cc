// What release 2 added to the plugin ABI, on 64-bit Linux: each member's offset and size.
// A struct that begins with its size may grow at its end. Nothing here may ever change.
#include <tbuf/abi/backend.h>
#include <tbuf/abi/op.h>

#define AT(member, offset, size) (offsetof(S, member) == (offset) && sizeof(S::member) == (size))

// NOLINTBEGIN(bugprone-sizeof-expression, misc-redundant-expression): that is the point here.

namespace tbuf_device_info_layout {
using S = tbuf_device_info;
static_assert(AT(pool_size, 64, 8));
}  // namespace tbuf_device_info_layout

namespace tbuf_identity_layout {
using S = tbuf_identity;
static_assert(AT(issuer, 0, 8) && AT(object, 8, 8) && AT(offset, 16, 8) && sizeof(S) == 24);
}  // namespace tbuf_identity_layout

namespace tbuf_memory_layout {
using S = tbuf_memory;
static_assert(AT(identity, 72, 24) && AT(sync_granularity, 96, 8) && AT(unguarded, 104, 8));
}  // namespace tbuf_memory_layout

namespace tbuf_region_layout {
using S = tbuf_region;
static_assert(AT(struct_size, 0, 8) && AT(run_size, 8, 8) && AT(rank, 16, 4) &&
              AT(counts, 24, 64) && AT(strides, 88, 64));
}  // namespace tbuf_region_layout

namespace tbuf_span_layout {
using S = tbuf_span;
static_assert(AT(region, 56, 8));
}  // namespace tbuf_span_layout

namespace tbuf_backend_layout {
using S = tbuf_backend;
static_assert(AT(sync_region, 240, 8) && AT(prepare_write_region, 248, 8) &&
              AT(read_region, 256, 8) && AT(write_region, 264, 8) && AT(copy_region, 272, 8) &&
              AT(hold_stream, 280, 8) && AT(release_hold, 288, 8));
}  // namespace tbuf_backend_layout

namespace tbuf_argument_layout {
using S = tbuf_argument;
static_assert(AT(strides, 48, 8) && AT(item_pitch, 56, 8));
static_assert(TBUF_OP_STRIDED == 2);
static_assert(AT(flags, 64, 4));
static_assert(TBUF_OP_ESTIMATES == 4 && TBUF_ARGUMENT_UNREAD == 1);
}  // namespace tbuf_argument_layout

namespace tbuf_call_layout {
using S = tbuf_call;
static_assert(AT(reshape_output, 96, 8) && AT(count_copy, 104, 8));
}  // namespace tbuf_call_layout

namespace tbuf_device_entry_layout {
using S = tbuf_device_entry;
static_assert(AT(auto_rank, 32, 4));
}  // namespace tbuf_device_entry_layout

namespace tbuf_uri_layout {
using S = tbuf_uri;
static_assert(AT(adopted, 40, 8));
}  // namespace tbuf_uri_layout

namespace tbuf_context_layout {
using S = tbuf_context;
static_assert(AT(address_space, 40, 4));
}  // namespace tbuf_context_layout

namespace tbuf_block_layout {
using S = tbuf_block;
static_assert(AT(struct_size, 0, 8) && AT(id, 8, 4) && AT(size, 16, 8) && AT(offset, 24, 8));
}  // namespace tbuf_block_layout

namespace tbuf_op_creator_layout {
using S = tbuf_op_creator;
static_assert(AT(argument_alignment, 128, 8) && AT(takes_device_addresses, 136, 8) &&
              AT(place_in_block, 144, 8));
static_assert(AT(get_providers, 152, 8) && AT(describe_optional_inputs, 160, 8));
}  // namespace tbuf_op_creator_layout

static_assert(TBUF_SPAN_SCOPE == 8 && TBUF_SPAN_NOT_DOWNLOADED == 16);
static_assert(TBUF_SPACE_VULKAN == 6 && TBUF_HANDLE_OPAQUE_FD == 6 &&
              TBUF_MEMORY_NO_ADDRESS == 16 && TBUF_BACKEND_ADOPTS == 2);

// NOLINTEND(bugprone-sizeof-expression, misc-redundant-expression)
