// What all product shaders share: a workgroup's place, and the way out for its totals.
//
// A workgroup computes TILE_ROWS x TILE_COLUMNS outputs, TILE_DEPTH terms a step. Rows and columns past the edge repeat
// the last ones. With PARTS above 1, that many workgroups share the steps.

int batch, part, first_row, first_column;

// Stores the WIDTH outputs from column `chunk * WIDTH` on, if `inside`.
void store_chunk(int row, int chunk, TOTAL totals[WIDTH], bool inside) {
  @store@
}

// Outputs past the edge are stored over the ones that they repeat, where they repeat whole rows or chunks. A branch
// would draw the epilogue's loads into it, and each chunk would wait for its own.
void store(int row, int chunk, TOTAL totals[WIDTH]) {
  const int last_row = WHOLE_ROW_TILES != 0 ? row : ROWS - 1;
  const int last_chunk = WHOLE_COLUMN_TILES != 0 ? chunk : quotient(COLUMNS - 1, WIDTH);
  const bool inside = (REPEATS_ROWS != 0 || row <= last_row) && (REPEATS_CHUNKS != 0 || chunk <= last_chunk);
  store_chunk(min(row, last_row), min(chunk, last_chunk), totals, inside);
}

// Columns come first, so that workgroups which run together find their rows in the cache. Where the columns' operand is
// too large to stay there, each part of it serves a band of BAND_TILES tiles before the next is read.
void find_place() {
  int rest = group_index();
#if BAND_TILES > 1
  const int tile = modulo(rest, ROW_TILES * COLUMN_TILES);
  const int band_start = quotient(tile, BAND_TILES * COLUMN_TILES) * BAND_TILES;
  const int band_tiles = min(BAND_TILES, ROW_TILES - band_start);
  const int in_band = tile - band_start * COLUMN_TILES;
  first_row = (band_start + modulo(in_band, band_tiles)) * TILE_ROWS;
  first_column = quotient(in_band, band_tiles) * TILE_COLUMNS;
  rest = quotient(rest, ROW_TILES * COLUMN_TILES);
#else
  first_column = modulo(rest, COLUMN_TILES) * TILE_COLUMNS;
  rest = quotient(rest, COLUMN_TILES);
  first_row = modulo(rest, ROW_TILES) * TILE_ROWS;
  rest = quotient(rest, ROW_TILES);
#endif
  part = modulo(rest, PARTS);
  batch = quotient(rest, PARTS);
}

// Where the columns' operand is coded, a load gives its codes, their zero and their scale. They are widened only when
// their step comes, so that nothing waits for the load before that.
#if B_CODED
#include "codes.glsl"
uvec4 widened(uvec4 operand) { return widen_codes(operand.x, uintBitsToFloat(operand.y), operand.z, B_SIGNED != 0); }
#else
#define widened(operand) operand
#endif
