/* A backend in C11 with only the required calls, built on version 1's headers. Its shared memory is
 * two copies, and a device address is a pointer to the second. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tbuf/abi/backend.h"

/* NOLINTBEGIN(misc-unused-parameters): C11 names every parameter. */

static char* device_side(const tbuf_span* span) {
  return (char*)(uintptr_t)span->memory->address + span->offset;
}

static tbuf_status list_devices(tbuf_device_sink sink, void* list, tbuf_error* error) {
  const tbuf_device_entry entry = {sizeof entry, "", "Written in C", NULL};
  sink(list, &entry);
  return TBUF_OK;
}

static tbuf_status open_device(const tbuf_uri* uri, tbuf_device_info* info, void** device,
                               tbuf_error* error) {
  return TBUF_OK;
}

static void close_device(void* device) {}

static tbuf_status allocate(void* device, const tbuf_allocation* request, tbuf_memory* memory,
                            tbuf_error* error) {
  const size_t size = (request->size + 255) / 256 * 256;
  char* both = aligned_alloc(256, 2 * size);
  if (both == NULL) {
    snprintf(error->message, sizeof error->message, "there is no room for %zu bytes", size);
    return TBUF_OUT_OF_MEMORY;
  }
  memory->kind = request->kind;
  memory->flags = request->kind == TBUF_MEMORY_SHARED ? TBUF_MEMORY_MIRRORED : 0;
  memory->state = both;
  memory->host = request->kind == TBUF_MEMORY_DEVICE ? NULL : both;
  memory->address = request->kind == TBUF_MEMORY_HOST ? 0 : (uintptr_t)(both + size);
  return TBUF_OK;
}

static void release(void* device, const tbuf_memory* memory, void* stream) { free(memory->state); }

static tbuf_status read_span(void* device, const tbuf_span* from, void* to, void* stream,
                             tbuf_error* error) {
  memcpy(to, device_side(from), from->size);
  return TBUF_OK;
}

static tbuf_status write_span(void* device, const tbuf_span* to, const void* from, void* stream,
                              tbuf_error* error) {
  memcpy(device_side(to), from, to->size);
  return TBUF_OK;
}

static tbuf_status sync_span(void* device, const tbuf_span* span, tbuf_direction direction,
                             void* stream, tbuf_error* error) {
  char* host = (char*)span->memory->host + span->offset;
  return direction == TBUF_TO_HOST ? read_span(device, span, host, stream, error)
                                   : write_span(device, span, host, stream, error);
}

const tbuf_backend* tbuf_backend_entry(void) {
  static const tbuf_backend table = {.struct_size = sizeof table,
                                     .abi_version = TBUF_ABI_VERSION,
                                     .name = "plain_c",
                                     .list_devices = list_devices,
                                     .open = open_device,
                                     .close = close_device,
                                     .allocate = allocate,
                                     .release = release,
                                     .sync = sync_span,
                                     .read = read_span,
                                     .write = write_span};
  return &table;
}

/* NOLINTEND(misc-unused-parameters) */
