// Attention's work items: which rows a block takes, in what order, and which tiles of keys they can see.
#pragma once

#include "backends/cuda/ops/attention/sequences.cuh"

namespace kernelc::cuda {

// One of an item's tiles of keys.
struct KeyTile {
  int index;
  bool is_biased;  // whether the bias may hide or change some score
};

struct AttentionItem {
  int sequence;
  int batch;      // in q, the result and the bias
  int key_batch;  // in k and v, unless they are paged
  int key_head;
  int first_row;
  int end_row;
  int first_value;
  int part;
  SequenceMask mask;
  int first_key;
  int tiles;              // may be 0. The bias may hide any but the first
  const uint8_t* survey;  // the line of BiasSurvey::findings for these rows, or null

  // Sections of heads come one after another. Under a causal mask later rows cost more, and the last section takes
  // them first. The others alternate, so that the cost never jumps, which would unbalance persistent blocks.
  template <class Tile>
  KC_HD static AttentionItem at(const AttentionArguments& job, uint32_t index) {
    AttentionItem item;
    item.part = index % job.parts;
    item.first_value = index / job.parts % job.slices * Tile::kValues;
    const uint32_t tile = index / job.parts / job.slices;
    const uint32_t section = tile / job.section_tiles;
    const uint32_t in_section = tile % job.section_tiles;
    const Divider heads = section + 1 == job.sections ? job.last_section_heads : job.section_heads;
    const uint32_t head = section * job.section_heads.value + in_section % heads;
    const uint32_t step = in_section / heads;
    const int row_tile = (job.sections - section) % 2 == 1 ? job.row_tiles - 1 - step : step;
    item.batch = Tile::kPacksQueries ? 0 : head / job.key_heads;
    item.key_head = head % job.key_heads;
    const auto [sequence, rows] = SequenceTile::at<Tile>(job, item.batch, row_tile);
    item.sequence = sequence;
    item.key_batch = Tile::kPacksKeys ? 0 : sequence;
    item.first_row = rows.first;
    item.end_row = rows.end;
    item.mask = SequenceMask::of<Tile>(job, sequence);
    item.survey = Tile::kHasBias ? job.survey.line(item.batch, item.key_head, row_tile) : nullptr;
    item.choose_tiles<Tile>(job);
    return item;
  }

  // One of the item's tiles of rows, of which it has at most `Most`, with those of its tiles of keys that these
  // rows see. It may have no rows.
  template <class Tile, int Most>
  KC_HD AttentionItem row_tile(const AttentionArguments& job, int index) const {
    if constexpr (Most == 1) return *this;
    AttentionItem own = *this;
    own.first_row = numerics::lesser(first_row + index * job.tile_rows, end_row);
    own.end_row = numerics::lesser(own.first_row + job.tile_rows, end_row);
    const IndexRange seen = own.keys_visible_to_some(job);
    const auto offset = [&](int key) -> uint32_t {
      return numerics::lesser(numerics::greater(key - first_key, 0), tiles * Tile::kKeys);
    };
    const int skipped = offset(seen.first) / Tile::kKeys;
    const bool sees = own.first_row < own.end_row && seen.first < seen.end;
    own.first_key += skipped * Tile::kKeys;
    own.tiles = sees ? (offset(seen.end) + Tile::kKeys - 1) / Tile::kKeys - skipped : 0;
    own.drop_hidden_start<Tile>();
    return own;
  }

  // Which of the item's tiles of keys are those of such a tile of rows.
  template <class Tile>
  KC_HD IndexRange key_tiles_of(const AttentionItem& own) const {
    const int first = static_cast<uint32_t>(own.first_key - first_key) / Tile::kKeys;
    return {first, first + own.tiles};
  }

  // The first tile of keys from `index` on that the bias does not wholly hide. If there is none, its index is the
  // greater of `index` and `tiles`. Every role of a block walks through an item by this.
  template <class Tile>
  KC_HD KeyTile seen_from(int index) const {
    if (!Tile::kHasBias || survey == nullptr || index >= tiles) return {index, Tile::kHasBias};
    const int first = static_cast<uint32_t>(first_key) / Tile::kKeys;
#pragma unroll 1
    do {
      const uint32_t in_word = static_cast<uint32_t>(first + index) % BiasSurvey::kInWord;
      const uint32_t ahead = survey_word(first + index) >> 8 * in_word;
      if ((ahead & kEachSeen) != 0) {
        const uint32_t bit = __ffs(ahead & kEachSeen) - 1;
        return {numerics::lesser<int>(index + bit / 8, tiles), (ahead >> bit & BiasSurvey::kBiased) != 0};
      }
      index += BiasSurvey::kInWord - in_word;
    } while (index < tiles);
    return {tiles, true};
  }

  template <class Tile>
  KC_HD KeyTile first_tile() const {
    return {0, seen_from<Tile>(0).is_biased};
  }

  // How many of those tiles it does not wholly hide.
  template <class Tile>
  KC_HD int count_seen(IndexRange among) const {
    if constexpr (!Tile::kHasBias) return among.end - among.first;
    int count = 0;
#pragma unroll 1
    for (int from = among.first; (from = seen_from<Tile>(from).index) < among.end; ++from) ++count;
    return count;
  }

  KC_HD int query_head(const AttentionArguments& job, uint32_t row) const {
    return key_head * job.group.value + row % job.group;
  }

  // The start of a packed row, in q or its scales.
  KC_HD uint8_t* row_of(const AttentionArguments& job, const HeadTensor& x, uint32_t row) const {
    return x.row(batch, query_head(job, row), row / job.group);
  }

  // The start of a key's row, in k, v or their scales. A page that the sequence lacks is not looked up.
  template <class Tile>
  KC_HD uint8_t* key_row_of(const AttentionArguments& job, const HeadTensor& x, int key) const {
    if constexpr (!Tile::kIsPaged) return x.row(key_batch, key_head, key);
    return x.row(key < mask.end_key() ? page_of(job, key) : 0, key_head, key % job.page_size);
  }

  KC_HD int page_of(const AttentionArguments& job, uint32_t key) const {
    return job.sequences.page_of(sequence, key / job.page_size);
  }

 private:
  static constexpr uint32_t kEachSeen = BiasSurvey::kSeen * 0x01010101U;

  // The findings of several tiles, among them that one of the whole line.
  KC_HD uint32_t survey_word(uint32_t tile) const {
    return reinterpret_cast<const uint32_t*>(survey)[tile / BiasSurvey::kInWord];
  }

  KC_HD IndexRange keys_visible_to_some(const AttentionArguments& job) const {
    const int real_end = numerics::lesser<int>(end_row, mask.end_query() * job.group.value);
    return {visible_keys(job, mask, first_row).first,
            visible_keys(job, mask, numerics::greater(real_end - 1, first_row)).end};
  }

  // Tiles end at the last visible key, so the first may start before key 0, where every loader gives zeros. Thus
  // nothing past the length is read. If they are aligned instead, v is 0 past the length, or its loader makes it
  // so.
  template <class Tile>
  KC_HD void choose_tiles(const AttentionArguments& job) {
    constexpr uint32_t kKeys = Tile::kKeys;
    IndexRange seen = keys_visible_to_some(job);
    if (Tile::kPacksQueries && first_row == end_row) seen = {};
    if ((Tile::kHasBias || Tile::kIsPaged) && seen.first == seen.end) seen = {};
    const uint32_t first = seen.first;
    uint32_t end = seen.end;
    if constexpr (Tile::kAlignsKeys) end = (end + kKeys - 1) / kKeys * kKeys;
    tiles = (end - first + kKeys - 1) / kKeys;
    first_key = end - tiles * kKeys;
    // The parts are then even, though a mask hides most of a long cache.
    if (Tile::kHasBias && survey != nullptr && job.parts.value > 1) {
      drop_hidden_start<Tile>();
      drop_hidden_end<Tile>();
    }
    const uint32_t all = tiles;
    const uint32_t each = (all + job.parts.value - 1) / job.parts;
    const uint32_t before = numerics::lesser(each * part, all);
    tiles = numerics::lesser(each, all - before);
    first_key += before * kKeys;
    drop_hidden_start<Tile>();
  }

  template <class Tile>
  KC_HD void drop_hidden_start() {
    const int hidden = seen_from<Tile>(0).index;
    first_key += hidden * Tile::kKeys;
    tiles -= hidden;
  }

  // Only whole words of tiles.
  template <class Tile>
  KC_HD void drop_hidden_end() {
    const int first = static_cast<uint32_t>(first_key) / Tile::kKeys;
#pragma unroll 1
    while (tiles > 0) {
      const uint32_t last = first + tiles - 1;
      const int in_word = last % BiasSurvey::kInWord;
      if ((survey_word(last) & kEachSeen) << 8 * (BiasSurvey::kInWord - 1 - in_word) != 0) break;
      tiles -= in_word + 1;
    }
  }
};

// Calls visit(item) for each of this block's items. Every other round goes backwards through the blocks, which
// evens out their loads.
template <class Tile, class Visit>
KC_HD void for_each_attention_item(const AttentionArguments& job, const Visit& visit) {
  uint32_t place = blockIdx.x;
#pragma unroll 1
  for (uint32_t first = 0; first + place < job.items; first += gridDim.x, place = gridDim.x - 1 - place) {
    visit(AttentionItem::at<Tile>(job, first + place));
  }
}

}  // namespace kernelc::cuda
