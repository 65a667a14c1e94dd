// The kernels that make levels of resized components, and bytes of levels. kernels.cc includes this
// once for each instruction set.

/// `value` has `bits` of fraction, and half a level has been added to it.
template <int bits>
HWY_INLINE void store_levels(Shorts value, std::uint8_t* to) {
  hn::StoreU(hn::DemoteTo(byte_per_short, hn::ShiftRight<bits>(value)), byte_per_short, to);
}

/// The same for two vectors that follow each other. AVX2 narrows both for the price of one.
template <int bits>
HWY_INLINE void store_levels(const Shorts (&values)[2], std::uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  const __m256i by_block = _mm256_packus_epi16(hn::ShiftRight<bits>(values[0]).raw, hn::ShiftRight<bits>(values[1]).raw);
  hn::StoreU(Bytes{_mm256_permute4x64_epi64(by_block, _MM_SHUFFLE(3, 1, 2, 0))}, bytes, to);
#else
  store_levels<bits>(values[0], to);
  store_levels<bits>(values[1], to + short_lanes);
#endif
}

void round_levels(const std::int16_t* from, int width, std::uint8_t* to) {
  const Shorts half = splat(1 << (convert::fraction_bits - 1));
  for (int x = 0; x < width; x += short_lanes) {
    store_levels<convert::fraction_bits>(hn::Add(hn::LoadU(shorts, from + x), half), to + x);
  }
}

void luma_levels(const ComponentRows& rows, const std::array<int, 3>& factors, int black, int width,
                 std::uint8_t* to) {
  const ComponentRows from = rows;
  const Shorts shares[] = {splat(factors[0]), splat(factors[1]), splat(factors[2])};
  for (int x = 0; x < width; x += short_lanes) {
    Shorts sum = splat(1 << (convert::product_bits - 1));
    UNROLLED for (int c = 0; c < 3; ++c) {
      const Shorts component = hn::Sub(hn::LoadU(shorts, from[c] + x), splat(black));
      sum = hn::Add(sum, hn::MulFixedPoint15(component, shares[c]));
    }
    store_levels<convert::product_bits>(sum, to + x);
  }
}

void yuv_levels(const ComponentRows& from, const convert::YuvFactors& given, int width,
                const LevelRows& to) {
  // The copies stay in registers, although the stores might alias anything.
  const convert::YuvFactors factors = given;
  const auto [ys, us, vs] = from;
  const auto [reds, greens, blues] = to;
  const Shorts grey = splat(128 << convert::fraction_bits);
  const Shorts half = splat(1 << (convert::product_bits - 1));
  for (int x = 0; x < width; x += vector_bytes) {
    Shorts red[2];
    Shorts green[2];
    Shorts blue[2];
    UNROLLED for (int i = 0; i < 2; ++i) {
      const int at = x + i * short_lanes;
      const Shorts above_black = hn::Sub(hn::LoadU(shorts, ys + at), splat(factors.black));
      const Shorts y = hn::Add(hn::MulFixedPoint15(above_black, splat(factors.y)), half);
      const Shorts u = hn::Sub(hn::LoadU(shorts, us + at), grey);
      const Shorts v = hn::Sub(hn::LoadU(shorts, vs + at), grey);
      red[i] = hn::Add(y, hn::MulFixedPoint15(v, splat(factors.red_v)));
      green[i] = hn::Add(hn::Add(y, hn::MulFixedPoint15(u, splat(factors.green_u))),
                         hn::MulFixedPoint15(v, splat(factors.green_v)));
      blue[i] = hn::Add(y, hn::MulFixedPoint15(u, splat(factors.blue_u)));
    }
    store_levels<convert::product_bits>(red, reds + x);
    store_levels<convert::product_bits>(green, greens + x);
    store_levels<convert::product_bits>(blue, blues + x);
  }
}

template <class Replace>
HWY_INLINE void replace_each(std::uint8_t* levels, std::size_t count, Replace replace) {
  for (std::size_t at = 0; at < count; at += vector_bytes) {
    hn::StoreU(replace(hn::LoadU(bytes, levels + at)), bytes, levels + at);
  }
}

struct FlipBits {
  HWY_INLINE Bytes operator()(Bytes levels) const { return hn::Xor(levels, flipped); }

  Bytes flipped;
};

#if HWY_ARCH_ARM_A64

/// Arm's shuffles take 64 bytes each, so any table is quick.
struct LookUpAny {
  HWY_INLINE Bytes operator()(Bytes levels) const {
    uint8x16_t index = levels.raw;
    uint8x16_t found = vqtbl4q_u8(quarters[0], index);
    UNROLLED for (int quarter = 1; quarter < 4; ++quarter) {
      index = vsubq_u8(index, vdupq_n_u8(64));
      found = vqtbx4q_u8(found, quarters[quarter], index);
    }
    return Bytes(found);
  }

  uint8x16x4_t quarters[4];
};

void apply_table(const ByteTable& table, std::uint8_t* levels, std::size_t count) {
  LookUpAny any;
  for (int i = 0; i < 4; ++i) any.quarters[i] = vld1q_u8_x4(table.results.data() + 64 * i);
  replace_each(levels, count, any);
}

#else

/// x86's shuffle takes an index's low four bits, and gives 0 if the index is negative.
HWY_INLINE Bytes shuffle(const std::uint8_t* block, Bytes index) {
  return hn::TableLookupBytesOr0(hn::LoadDup128(bytes, block), index);
}

/// A level picks up the differences of every block up to its own, which cancel to its result.
struct LookUpAny {
  HWY_INLINE Bytes operator()(Bytes levels) const {
    Bytes index = hn::And(levels, hn::Set(bytes, 127));
    Bytes halves[2] = {hn::Zero(bytes), hn::Zero(bytes)};
    UNROLLED for (int block = 0; block < 128; block += block_bytes) {
      halves[0] = hn::Xor(halves[0], shuffle(differences + block, index));
      halves[1] = hn::Xor(halves[1], shuffle(differences + 128 + block, index));
      index = hn::Sub(index, hn::Set(bytes, block_bytes));
    }
    return hn::IfThenElse(hn::TestBit(levels, hn::Set(bytes, 128)), halves[1], halves[0]);
  }

  const std::uint8_t* differences;
};

struct LookUpLine {
  HWY_INLINE Bytes operator()(Bytes levels) const {
    static constexpr ByteTable::Block bits{1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const Bytes step =
        hn::Min(hn::SaturatedSub(levels, hn::Set(bytes, line.lowest)), hn::Set(bytes, line.span));
    const Bytes block = hn::ShiftRight<4>(step);
    const Bytes carries = hn::Or(shuffle(line.carries[0].data(), step),
                                 shuffle(line.carries[1].data(), hn::Xor(step, hn::Set(bytes, 128))));
    const Bytes carry = hn::Min(hn::And(carries, shuffle(bits.data(), block)), hn::Set(bytes, 1));
    const Bytes fine = shuffle(line.fine.data(), hn::And(step, hn::Set(bytes, 15)));
    return hn::Add(hn::Add(shuffle(line.coarse.data(), block), fine), carry);
  }

  ByteTable::Line line;  // The copy stays in registers, although the stores might alias anything.
};

void apply_table(const ByteTable& table, std::uint8_t* levels, std::size_t count) {
  table.form == ByteTable::Form::line
      ? replace_each(levels, count, LookUpLine{table.line})
      : replace_each(levels, count, LookUpAny{table.differences.data()});
}

#endif

void look_up(const ByteTable& table, std::uint8_t* levels, std::size_t count) {
  if (table.form != ByteTable::Form::flipped_bits) return apply_table(table, levels, count);
  if (table.results[0] != 0) replace_each(levels, count, FlipBits{hn::Set(bytes, table.results[0])});
}
