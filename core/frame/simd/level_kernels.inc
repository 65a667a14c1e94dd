// The kernels that make levels of resized components, and bytes of levels. kernels.cc includes this
// once for each instruction set.

void round_levels(const std::int16_t* from, int width, std::uint8_t* to) {
  constexpr int bits = convert::fraction_bits;
  for (int x = 0; x < width; x += vector_bytes) {
    const Shorts values[] = {with_rounding<bits>(hn::LoadU(shorts, from + x)),
                             with_rounding<bits>(hn::LoadU(shorts, from + x + short_lanes))};
    hn::StoreU(to_levels<bits>(values), bytes, to + x);
  }
}

void luma_levels(const ComponentRows& rows, const std::array<int, 3>& factors, int black, int width,
                 std::uint8_t* to) {
  constexpr int bits = convert::product_bits;
  const ComponentRows from = rows;
  const Shorts shares[] = {splat(factors[0]), splat(factors[1]), splat(factors[2])};
  for (int x = 0; x < width; x += vector_bytes) {
    Shorts sums[2];
    UNROLLED for (int i = 0; i < 2; ++i) {
      sums[i] = with_rounding<bits>(hn::Zero(shorts));
      UNROLLED for (int c = 0; c < 3; ++c) {
        const Shorts component = hn::LoadU(shorts, from[c] + x + i * short_lanes);
        sums[i] = hn::Add(sums[i], hn::MulFixedPoint15(hn::Sub(component, splat(black)), shares[c]));
      }
    }
    hn::StoreU(to_levels<bits>(sums), bytes, to + x);
  }
}

void yuv_levels(const ComponentRows& from, const convert::YuvFactors& given, int width,
                const LevelRows& to) {
  constexpr int bits = convert::product_bits;
  // The copies stay in registers, although the stores might alias anything.
  const convert::YuvFactors factors = given;
  const auto [ys, us, vs] = from;
  const auto [reds, greens, blues] = to;
  const Shorts grey = splat(128 << convert::fraction_bits);
  for (int x = 0; x < width; x += vector_bytes) {
    Shorts red[2];
    Shorts green[2];
    Shorts blue[2];
    UNROLLED for (int i = 0; i < 2; ++i) {
      const int at = x + i * short_lanes;
      const Shorts above_black = hn::Sub(hn::LoadU(shorts, ys + at), splat(factors.black));
      const Shorts y = with_rounding<bits>(hn::MulFixedPoint15(above_black, splat(factors.y)));
      const Shorts u = hn::Sub(hn::LoadU(shorts, us + at), grey);
      const Shorts v = hn::Sub(hn::LoadU(shorts, vs + at), grey);
      red[i] = hn::Add(y, hn::MulFixedPoint15(v, splat(factors.red_v)));
      green[i] = hn::Add(hn::Add(y, hn::MulFixedPoint15(u, splat(factors.green_u))),
                         hn::MulFixedPoint15(v, splat(factors.green_v)));
      blue[i] = hn::Add(y, hn::MulFixedPoint15(u, splat(factors.blue_u)));
    }
    hn::StoreU(to_levels<bits>(red), bytes, reds + x);
    hn::StoreU(to_levels<bits>(green), bytes, greens + x);
    hn::StoreU(to_levels<bits>(blue), bytes, blues + x);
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

/// Arm's shuffles take 64 bytes each, so any table is quick. Its quarters stay in registers only as
/// variables of their own.
void apply_table(const ByteTable& table, std::uint8_t* levels, std::size_t count) {
  const uint8x16x4_t first = vld1q_u8_x4(&table.results[0]);
  const uint8x16x4_t second = vld1q_u8_x4(&table.results[64]);
  const uint8x16x4_t third = vld1q_u8_x4(&table.results[128]);
  const uint8x16x4_t fourth = vld1q_u8_x4(&table.results[192]);
  for (std::size_t at = 0; at < count; at += vector_bytes) {
    const uint8x16_t index = vld1q_u8(levels + at);
    uint8x16_t found = vqtbl4q_u8(first, index);
    found = vqtbx4q_u8(found, second, vsubq_u8(index, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, third, vsubq_u8(index, vdupq_n_u8(128)));
    vst1q_u8(levels + at, vqtbx4q_u8(found, fourth, vsubq_u8(index, vdupq_n_u8(192))));
  }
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
