/* The backend table. A backend owns bytes; bounds, views and batches are the core's business.
 *
 * Every call may come from any thread, several at once. The core has checked each span against
 * its memory, and never passes an empty one. A `stream` is one from `open_stream`, and the call
 * then only queues the work; with NULL the call returns when the work is complete. Queued work
 * reads and writes all memory in its turn, the host's included, and not as it is queued. */
#ifndef TBUF_ABI_BACKEND_H_
#define TBUF_ABI_BACKEND_H_

#include "tbuf/abi/base.h"

/* ---- Devices ---- */

typedef struct tbuf_device_entry {
  size_t struct_size;
  const char* selector;    /* What follows "backend:" in its URI, or "". */
  const char* description; /* For people. */
  const char* reason;      /* Why it cannot be used, and the remedy. NULL when it can. */

  /* Since release 2. */

  /* With TBUF_BACKEND_AUTO: "auto" tries lower ranks first, and never picks a negative one. */
  int32_t auto_rank;
} tbuf_device_entry;

/* The core copies the entry before this returns. */
typedef void (*tbuf_device_sink)(void* list, const tbuf_device_entry* entry);

/* "backend:selector?key=value&...", parsed. Only keys that the table declares get this far. */
typedef struct tbuf_uri {
  size_t struct_size;
  const char* selector; /* "" when there is none. */
  size_t option_count;
  const char* const* keys;
  const char* const* values;

  /* Since release 2. */

  /* If set, `open` wraps this device of the vendor's without owning it, and gives it a selector
   * that no other device has. Only a table with TBUF_BACKEND_ADOPTS gets one. */
  const uint64_t* adopted;
} tbuf_uri;

enum {
  /* The core reports queued work that races on this device's streams or memory. */
  TBUF_DEVICE_CHECKS_ORDER = 1 << 0,
  /* Since release 2. It wraps addresses, but what it allocates has TBUF_MEMORY_NO_ADDRESS. */
  TBUF_DEVICE_ALLOCATES_NO_ADDRESS = 1 << 1
};

/* Filled by `open`. It arrives with usable defaults, and its strings must live until `close`. */
typedef struct tbuf_device_info {
  size_t struct_size;
  const char* selector; /* The canonical spelling, so that two spellings share one device. */
  const char* description;
  uint32_t ordinal;
  uint32_t flags;
  tbuf_address_space address_space;
  /* A stream's work is held back this long, or until something waits for it. For sanitizers. */
  uint32_t queue_delay_us;
  uint64_t sync_granularity; /* How far `sync` may widen a range. UINT64_MAX: the whole memory. */
  /* Open devices with the same non-NULL value are one piece of hardware (two banks of a card,
   * say): they share addresses, and each accepts the other's memory. */
  const void* domain;
  uint64_t native; /* The vendor's handle for the device, such as an xrt::device*, or 0. */

  /* Since release 2. */

  /* How many freed bytes the core keeps for reuse, unless the URI says with `pool`. A backend whose
   * allocations are slow sets this, and needs no cache of its own. It arrives as 0. */
  uint64_t pool_size;
} tbuf_device_info;

/* ---- Memory ---- */

typedef int32_t tbuf_memory_kind;
enum { TBUF_MEMORY_HOST = 0, TBUF_MEMORY_SHARED = 1, TBUF_MEMORY_DEVICE = 2 };

enum {
  TBUF_MEMORY_UNCACHED = 1 << 0,  /* The core stays off `host`, and calls `read` and `write`. */
  TBUF_MEMORY_MIRRORED = 1 << 1,  /* `host` is a second copy, so `sync` moves the bytes. */
  TBUF_MEMORY_RESOLVED = 1 << 2,  /* Scattered, or at an unknown address: ask `resolve`. */
  TBUF_MEMORY_READ_ONLY = 1 << 3, /* An import that may not be written. The core refuses writes. */
  /* Since release 2. The device reaches it only by `native` and `native_offset`, which are also its
   * identity unless the backend gives one. With TBUF_SPACE_NONE, an `address` of 0 implies it. */
  TBUF_MEMORY_NO_ADDRESS = 1 << 4
};

/* Names the object that holds some memory, so that the core orders the work on two imports of it.
 * The core compares host pointers and device addresses by itself, and names an imported descriptor
 * by its inode. It never grows. */
typedef struct tbuf_identity {
  uint64_t issuer; /* A file's st_dev, or the device's `domain` for a vendor's handle. */
  uint64_t object; /* A file's st_ino, or the handle. With 0, the memory has no identity. */
  uint64_t offset; /* Where the memory begins in that object. */
} tbuf_identity;

/* One allocation or import. The core owns the struct, sets `device`, `size` and `sync_granularity`,
 * and zeroes the rest for the backend to fill. It does not move until `release`. */
typedef struct tbuf_memory {
  size_t struct_size;
  void* device;
  uint64_t size;
  tbuf_memory_kind kind; /* What was given, which may differ from what was asked for. */
  uint32_t flags;
  void* host;             /* For host and shared memory. */
  uint64_t address;       /* For shared and device memory: what the device uses. */
  void* state;            /* The backend's own. NULL for a raw address that it did not import. */
  uint64_t native;        /* What an op hands to the vendor's API: a CUdeviceptr, an xrt::bo*. */
  uint64_t native_offset; /* Where this memory begins in that object. */

  /* Since release 2. */

  tbuf_identity identity;
  uint64_t sync_granularity; /* How far `sync` may widen a range. It arrives as the device's. */
  /* For a sanitizer that traps accesses to `host`: a second mapping of the same bytes, which never
   * traps. The core works through it, and tells `begin_use` of such memory whatever its kind. */
  void* unguarded;
} tbuf_memory;

typedef struct tbuf_allocation {
  size_t struct_size;
  const char* name; /* The tensor's, for reports. */
  uint64_t size;    /* Never 0. */
  tbuf_memory_kind kind;
  void* stream; /* If set, the memory need only be usable in this stream's order. */
} tbuf_allocation;

typedef int32_t tbuf_handle_type;
enum {
  TBUF_HANDLE_HOST_POINTER = 1, /* The caller's memory, to be made reachable by the device. */
  TBUF_HANDLE_DEVICE_ADDRESS = 2,
  TBUF_HANDLE_DMA_BUF = 3, /* Importing duplicates a descriptor; exporting makes a new one. */
  TBUF_HANDLE_MEMFD = 4,
  TBUF_HANDLE_NATIVE = 5,   /* As tbuf_memory.native. Importing takes a reference of its own. */
  TBUF_HANDLE_OPAQUE_FD = 6 /* Since release 2. A descriptor that only the same driver knows. */
};

typedef struct tbuf_handle {
  size_t struct_size;
  const char* name; /* The tensor's, for reports. */
  tbuf_handle_type type;
  uint64_t value;
  uint64_t offset; /* Where the memory begins in that object. 0 for pointers and addresses. */
} tbuf_handle;

/* The first two give the intent, by which a backend that has `prepare_write` and `finish_read` can
 * pair the host's accesses, as maps and unmaps. With an intent, `prepare_write` or a `sync` to the
 * host opens an access. The same span closes it once: by a `sync` to the device if it was written,
 * and otherwise by `finish_read`. A sync with no intent, such as one by hand, stands alone. */
enum {
  TBUF_SPAN_READ = 1 << 0,
  TBUF_SPAN_WRITE = 1 << 1,
  TBUF_SPAN_SPARSE = 1 << 2, /* It may cover bytes that nothing wrote, such as a row's padding. */

  /* Since release 2. These come only to `begin_use` and `end_use`, for memory with `unguarded`. */

  TBUF_SPAN_SCOPE = 1 << 3,         /* It is no work but a scope, whose bytes must not trap. */
  TBUF_SPAN_NOT_DOWNLOADED = 1 << 4 /* The work wrote a device's copy of these bytes instead. */
};

/* Runs of bytes at regular distances, such as the rows of a pitched picture. Run (i0, i1, ...)
 * begins i0 * strides[0] + i1 * strides[1] + ... bytes after the first. The runs ascend in that
 * order, with the last index the fastest, and do not overlap. region.h visits them. */
typedef struct tbuf_region {
  size_t struct_size;
  uint64_t run_size;
  uint32_t rank; /* At least 1. */
  uint64_t counts[TBUF_MAX_RANK];
  uint64_t strides[TBUF_MAX_RANK];
} tbuf_region;

typedef struct tbuf_span {
  size_t struct_size;
  const tbuf_memory* memory;
  uint64_t offset;
  uint64_t size;
  uint32_t flags;
  const char* name;       /* For reports: the tensor through which the caller reached it, */
  uint64_t tensor_offset; /* and where the span begins in that tensor. */

  /* Since release 2. */

  /* If set, the span is only these runs: the first begins at `offset`, and the last ends `size`
   * bytes later. It is NULL except where the slots for regions, below, say otherwise. */
  const tbuf_region* region;
} tbuf_span;

typedef int32_t tbuf_direction;
enum { TBUF_TO_DEVICE = 0, TBUF_TO_HOST = 1 };

struct tbuf_conversion;    /* In conversion.h. */
struct tbuf_preprocessing; /* In preprocessing.h. */

/* ---- The table ---- */

enum {
  TBUF_BACKEND_AUTO = 1 << 0,  /* An accelerator that the URI "auto" may pick. */
  TBUF_BACKEND_ADOPTS = 1 << 1 /* Since release 2. `open` takes tbuf_uri.adopted. */
};

typedef struct tbuf_backend {
  size_t struct_size;
  uint32_t abi_version;
  uint32_t flags;
  const char* name;           /* Lower-case letters, digits and '_'. */
  const char* const* options; /* The URI keys it takes, ending with NULL. NULL for none. */

  /* Required. */

  /* Failing makes the whole backend unavailable, with the message as the reason. */
  tbuf_status (*list_devices)(tbuf_device_sink sink, void* list, tbuf_error* error);
  /* URIs that differ only in the core's own options, such as `pool`, share one call of this. */
  tbuf_status (*open)(const tbuf_uri* uri, tbuf_device_info* info, void** device,
                      tbuf_error* error);
  /* Comes after everything made from the device was released. */
  void (*close)(void* device);
  /* Aligned to 256 bytes, with any contents, and with no dirty cache line. */
  tbuf_status (*allocate)(void* device, const tbuf_allocation* request, tbuf_memory* memory,
                          tbuf_error* error);
  /* Undoes `allocate` or `import_memory`. `stream` is the one it was allocated on, and what that
   * holds now may still use the memory. */
  void (*release)(void* device, const tbuf_memory* memory, void* stream);
  /* Makes one side of shared memory see what the other wrote. */
  tbuf_status (*sync)(void* device, const tbuf_span* span, tbuf_direction direction, void* stream,
                      tbuf_error* error);
  /* These two reach exactly the span's bytes on the device's side of shared or device memory. */
  tbuf_status (*read)(void* device, const tbuf_span* from, void* to, void* stream,
                      tbuf_error* error);
  tbuf_status (*write)(void* device, const tbuf_span* to, const void* from, void* stream,
                       tbuf_error* error);

  /* Optional memory calls. */

  /* Without it, a device address arrives in `read` and `write` unchecked, with no `state`. */
  tbuf_status (*import_memory)(void* device, const tbuf_handle* handle, tbuf_memory* memory,
                               tbuf_error* error);
  /* Fills `value` and `offset` for the handle's type. */
  tbuf_status (*export_memory)(void* device, const tbuf_memory* memory, tbuf_handle* handle,
                               tbuf_error* error);
  /* For TBUF_MEMORY_RESOLVED: the address of a byte, and the bytes contiguous from it. */
  tbuf_status (*resolve)(void* device, const tbuf_memory* memory, uint64_t offset,
                         uint64_t* address, uint64_t* contiguous, tbuf_error* error);
  /* The host is about to overwrite this span of shared memory and then sync it, which must not
   * harm its neighbours. Without it, the core fetches the partly covered granules. */
  tbuf_status (*prepare_write)(void* device, const tbuf_span* span, tbuf_error* error);

  /* Optional work on the device's side. On TBUF_UNSUPPORTED the core goes through the host. */

  /* The spans do not overlap. One may belong to another device of this backend. */
  tbuf_status (*copy)(void* device, const tbuf_span* to, const tbuf_span* from, void* stream,
                      tbuf_error* error);
  tbuf_status (*fill)(void* device, const tbuf_span* to, uint8_t value, void* stream,
                      tbuf_error* error);
  /* One step of a converting copy. Each span begins at its tensor's first byte. */
  tbuf_status (*convert)(void* device, const struct tbuf_conversion* step, const tbuf_span* to,
                         const tbuf_span* from, void* stream, tbuf_error* error);

  /* Optional streams and events: all seven or none. Without them a stream is a core thread. */

  /* Makes a stream, or wraps the vendor's `*adopted` without owning it. */
  tbuf_status (*open_stream)(void* device, const uint64_t* adopted, void** stream, uint64_t* native,
                             tbuf_error* error);
  void (*close_stream)(void* device, void* stream);
  tbuf_status (*synchronize_stream)(void* device, void* stream, tbuf_error* error);
  /* A new event that completes after all that the stream holds now. It may outlive the stream. */
  tbuf_status (*record_event)(void* device, void* stream, void** event, tbuf_error* error);
  /* Makes `stream` wait, or the caller if it is NULL. The event may be another device's. */
  tbuf_status (*wait_event)(void* device, void* stream, void* event, tbuf_error* error);
  tbuf_status (*query_event)(void* device, void* event, int32_t* complete, tbuf_error* error);
  void (*release_event)(void* device, void* event);

  /* Optional, for devices that are simulated in host memory. */

  /* A pointer to the device's side, good while the memory lives. The device is about to read or
   * write the span through it: host ops and queued conversions then run there. */
  tbuf_status (*map)(void* device, const tbuf_span* span, void** pointer, tbuf_error* error);
  /* Bracket queued work as the host sees it: from the call that queues it, which `begin_use` may
   * refuse, until the host learns that it is complete. Such work touches only the device's side.
   * `work` names it for reports. Only a device with TBUF_DEVICE_CHECKS_ORDER is told. */
  tbuf_status (*begin_use)(void* device, const tbuf_span* span, const char* work,
                           tbuf_error* error);
  tbuf_status (*end_use)(void* device, const tbuf_span* span, const char* work, tbuf_error* error);

  /* Optional: closes a host access that only read its span, or that failed before its sync. */
  void (*finish_read)(void* device, const tbuf_span* span);

  /* Since release 2. */

  /* Optional slots for regions. Each is the slot of the shorter name, for spans that have a
   * `region`, and must leave the bytes between the runs as they are. Without one, or on
   * TBUF_UNSUPPORTED, the core calls the shorter one, for several runs at once where that is safe.
   * A backend that has `sync_region` gets regions in the four slots above too. */

  tbuf_status (*sync_region)(void* device, const tbuf_span* span, tbuf_direction direction,
                             void* stream, tbuf_error* error);
  tbuf_status (*prepare_write_region)(void* device, const tbuf_span* span, tbuf_error* error);
  /* The host's side has the same runs, at `host_strides`. They too ascend and do not overlap. */
  tbuf_status (*read_region)(void* device, const tbuf_span* from, void* to,
                             const uint64_t* host_strides, void* stream, tbuf_error* error);
  tbuf_status (*write_region)(void* device, const tbuf_span* to, const void* from,
                              const uint64_t* host_strides, void* stream, tbuf_error* error);
  /* The two regions differ only in their strides. */
  tbuf_status (*copy_region)(void* device, const tbuf_span* to, const tbuf_span* from, void* stream,
                             tbuf_error* error);

  /* Optional holds: both or neither. They let a stream that others queue on wait for the host. */

  /* Returns at once. What is queued on the stream from now on waits until the hold is released. */
  tbuf_status (*hold_stream)(void* device, void* stream, void** hold, tbuf_error* error);
  /* Comes once for each hold, in any order, and before its stream closes. It must not block. */
  void (*release_hold)(void* device, void* hold);

  /* Optional: fills a whole batch from frames. Every span is on the device's side of memory that
   * this device can address. On TBUF_UNSUPPORTED, which must come before anything is written, the
   * core goes through the host. */
  tbuf_status (*preprocess)(void* device, const struct tbuf_preprocessing* work, void* stream,
                            tbuf_error* error);
} tbuf_backend;

/* The one symbol of libtbuf_backend_NAME.so. The table must live for ever. */
TBUF_ENTRY const tbuf_backend* tbuf_backend_entry(void);

#endif /* TBUF_ABI_BACKEND_H_ */
