// Kernels that rearrange elements. kernels.cc includes this once for each instruction set.
//
// Where a length is no multiple of a vector, the last vector steps back over the one before it.

// ---- Rows ----

template <std::size_t piece>
HWY_INLINE void copy_short_rows(const std::byte* from, std::byte* to, Grid grid) {
  const std::size_t last = grid.columns - piece;
  for (std::int64_t row = 0; row < grid.rows; ++row) {
    const std::byte* source = from + row * grid.from_pitch;
    std::byte* destination = to + row * grid.to_pitch;
    std::memcpy(destination, source, piece);
    std::memcpy(destination + last, source + last, piece);
  }
}

void stream_row(const std::byte* from, std::byte* to, std::size_t size) {
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % cache_line;
  const std::size_t end = size - (size - head) % cache_line;
  if (head != 0) std::memcpy(to, from, head);
  for (std::size_t at = head; at < end; at += vector_bytes)
    store(load(bytes, from + at), to + at, true);
  if (end != size) std::memcpy(to + end, from + end, size - end);
}

void copy_rows(const std::byte* from, std::byte* to, const Grid& given, bool stream) {
  const Grid grid = given;
  const std::size_t size = grid.columns;
  if (size < 2) return copy_short_rows<1>(from, to, grid);
  if (size < 4) return copy_short_rows<2>(from, to, grid);
  if (size < 8) return copy_short_rows<4>(from, to, grid);
  if (size < 16) return copy_short_rows<8>(from, to, grid);
  if (size < 32) return copy_short_rows<16>(from, to, grid);
  if (size < 64) return copy_short_rows<32>(from, to, grid);
  stream = stream &&
           (size >= 16 * cache_line || (starts_line(to, grid.to_pitch) && size % cache_line == 0));
  for (std::int64_t row = 0; row < grid.rows; ++row) {
    const std::byte* source = from + row * grid.from_pitch;
    std::byte* destination = to + row * grid.to_pitch;
    if (stream) {
      stream_row(source, destination, size);
    } else if (size > 16 * cache_line) {
      std::memcpy(destination, source, size);
    } else {
      const std::size_t last = size - vector_bytes;
      for (std::size_t at = 0; at < last; at += vector_bytes) {
        store(load(bytes, source + at), destination + at, false);
      }
      store(load(bytes, source + last), destination + last, false);
    }
  }
}

// ---- Transposition ----

/// A vector whose 16-byte blocks come from rows that lie `pitch` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* from, std::int64_t pitch) {
  constexpr std::int64_t blocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / narrowest_vector;
  if constexpr (blocks == 1) {
    return load(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + blocks / 2 * pitch, pitch),
                       load_blocks(half, from, pitch));
  }
}

/// Transposes a square in each 16-byte block, so a step reads 16 bytes from as many rows as a
/// vector has lanes, and writes whole vectors.
template <class D>
HWY_INLINE void transpose_with(D d, const std::byte* from, std::byte* to, Grid grid, bool stream) {
  constexpr std::int64_t size = sizeof(hn::TFromD<D>);
  constexpr std::int64_t side = narrowest_vector / size;
  constexpr std::int64_t lanes = hn::MaxLanes(D());
  for (std::int64_t next_column = 0; next_column < grid.columns; next_column += side) {
    const std::int64_t column = std::min(next_column, grid.columns - side);
    for (std::int64_t next_row = 0; next_row < grid.rows; next_row += lanes) {
      const std::int64_t row = std::min(next_row, grid.rows - lanes);
      const std::byte* source = from + row * grid.from_pitch + column * size;
      hn::Vec<D> v[side];
      UNROLLED for (int i = 0; i < side; ++i) {
        v[i] = load_blocks(d, source + i * grid.from_pitch, side * grid.from_pitch);
      }
      UNROLLED for (int round = 1; round < side; round *= 2) {
        hn::Vec<D> zipped[side];
        UNROLLED for (int i = 0; i < side / 2; ++i) {
          zipped[2 * i] = hn::InterleaveLower(d, v[i], v[i + side / 2]);
          zipped[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + side / 2]);
        }
        UNROLLED for (int i = 0; i < side; ++i) v[i] = zipped[i];
      }
      std::byte* destination = to + column * grid.to_pitch + row * size;
      UNROLLED for (int i = 0; i < side; ++i) store(v[i], destination + i * grid.to_pitch, stream);
    }
  }
}

template <class T>
void transpose(const std::byte* from, std::byte* to, const Grid& grid, bool stream) {
  const std::size_t row_bytes = grid.rows * sizeof(T);
  if (vector_bytes == narrowest_vector || row_bytes >= vector_bytes) {
    stream = stream && starts_line(to, grid.to_pitch) && row_bytes % cache_line == 0;
    transpose_with(Full<T>(), from, to, grid, stream);
  } else {
    transpose_with(hn::Full128<T>(), from, to, grid, false);
  }
}

// ---- Interleaving ----

template <class T, int planes>
HWY_INLINE void zip(const hn::Vec<Full<T>>* v, std::byte* to, bool stream) {
  const Full<T> d;
  alignas(cache_line) T staged[planes * hn::MaxLanes(d)];
  T* target = stream ? staged : reinterpret_cast<T*>(to);
  if constexpr (planes == 2) hn::StoreInterleaved2(v[0], v[1], d, target);
  if constexpr (planes == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, target);
  if constexpr (planes == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, target);
  if (!stream) return;
  UNROLLED for (int i = 0; i < planes; ++i) {
    store(hn::Load(d, staged + i * hn::MaxLanes(d)), to + i * vector_bytes, true);
  }
}

template <class T, int planes>
HWY_INLINE void unzip(const std::byte* from, hn::Vec<Full<T>>* v) {
  const Full<T> d;
  const T* source = reinterpret_cast<const T*>(from);
  if constexpr (planes == 2) hn::LoadInterleaved2(d, source, v[0], v[1]);
  if constexpr (planes == 3) hn::LoadInterleaved3(d, source, v[0], v[1], v[2]);
  if constexpr (planes == 4) hn::LoadInterleaved4(d, source, v[0], v[1], v[2], v[3]);
}

template <class T>
void transpose_singly(const std::byte* from, std::byte* to, Grid grid) {
  for (std::int64_t row = 0; row < grid.rows; ++row) {
    for (std::int64_t column = 0; column < grid.columns; ++column) {
      std::memcpy(to + column * grid.to_pitch + row * sizeof(T),
                  from + row * grid.from_pitch + column * sizeof(T), sizeof(T));
    }
  }
}

template <class T, int planes>
void interleave(const std::byte* from, std::byte* to, const Grid& grid, bool stream) {
  const std::int64_t pitch = grid.from_pitch;
  const std::size_t size = grid.columns * sizeof(T);
  if (size < vector_bytes) return transpose_singly<T>(from, to, grid);
  stream = stream && starts_line(to) && size % vector_bytes == 0;
  for (std::size_t next = 0; next < size; next += vector_bytes) {
    const std::size_t at = std::min(next, size - vector_bytes);
    hn::Vec<Full<T>> v[planes];
    UNROLLED for (int i = 0; i < planes; ++i) v[i] = load(Full<T>(), from + i * pitch + at);
    zip<T, planes>(v, to + at * planes, stream);
  }
}

template <class T, int planes>
void deinterleave(const std::byte* from, std::byte* to, const Grid& given, bool stream) {
  const Grid grid = given;
  // What follows the last row's elements may not be there to read.
  const std::int64_t rows = grid.columns == planes ? grid.rows : grid.rows - 1;
  const std::size_t size = rows * sizeof(T);
  if (size < vector_bytes) return transpose_singly<T>(from, to, grid);
  stream = stream && starts_line(to, grid.to_pitch) && size % cache_line == 0;
  for (std::size_t next = 0; next < size; next += vector_bytes) {
    const std::size_t at = std::min(next, size - vector_bytes);
    hn::Vec<Full<T>> v[planes];
    unzip<T, planes>(from + at * planes, v);
    UNROLLED for (int i = 0; i < planes; ++i) {
      if (i < grid.columns) store(v[i], to + i * grid.to_pitch + at, stream);
    }
  }
  if (rows != grid.rows) {
    transpose_singly<T>(from + size * planes, to + size, {1, grid.columns, 0, grid.to_pitch});
  }
}

/// `choose` gets a zero of an unsigned type with that size.
template <class Choose>
GridKernel for_size(int element_bytes, Choose choose) {
  if (element_bytes == 1) return choose(std::uint8_t{});
  if (element_bytes == 2) return choose(std::uint16_t{});
  return element_bytes == 4 ? choose(std::uint32_t{}) : choose(std::uint64_t{});
}

GridKernel find_transpose(int element_bytes) {
  return for_size(element_bytes, []<class T>(T) -> GridKernel { return transpose<T>; });
}

GridKernel find_interleave(int element_bytes, int planes) {
  return for_size(element_bytes, [planes]<class T>(T) -> GridKernel {
    return planes == 2 ? interleave<T, 2> : planes == 3 ? interleave<T, 3> : interleave<T, 4>;
  });
}

GridKernel find_deinterleave(int element_bytes, int planes) {
  return for_size(element_bytes, [planes]<class T>(T) -> GridKernel {
    return planes == 2 ? deinterleave<T, 2> : planes == 3 ? deinterleave<T, 3> : deinterleave<T, 4>;
  });
}
