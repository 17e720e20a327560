// Where the operands and the totals of a product on cooperative matrices lie in shared memory. A step has a pair of
// tiles for each of PIECES, and one element of `tiles` holds TERMS_IN_SLOT terms.

const int kOwnRows = MATRICES_DOWN * MATRIX_M;
const int kOwnColumns = MATRICES_ACROSS * MATRIX_N;
const int kPitchA = (A_ACROSS != 0 ? TILE_ROWS : TILE_DEPTH) / TERMS_IN_SLOT + 1;
const int kPitchB = (B_ACROSS != 0 ? TILE_COLUMNS : TILE_DEPTH) / TERMS_IN_SLOT + 1;
const int kStartB = A_LINES * kPitchA;
const int kPieceSlots = kStartB + B_LINES * kPitchB;
const int kStripPitch = FLOAT_PITCH(kOwnColumns);
const int kStripRows = MATRICES_IN_STRIP * MATRIX_M;
const int kStripSize = kStripRows * kStripPitch;

shared uvec4 tiles[max(PIECES * kPieceSlots, THREADS / SUBGROUP_SIZE * kStripSize)];

int depth_lane() { return modulo(int(gl_SubgroupID), DEPTH_LANES); }
int own_place() { return quotient(int(gl_SubgroupID), DEPTH_LANES); }
int own_row() { return quotient(own_place(), TILE_COLUMNS / kOwnColumns) * kOwnRows; }
int own_column() { return modulo(own_place(), TILE_COLUMNS / kOwnColumns) * kOwnColumns; }

#if A_ACROSS
#define ORDER_A COLUMN_MAJOR
int slot_a(int row, int depth) { return depth * kPitchA + quotient(row, TERMS_IN_SLOT); }
#else
#define ORDER_A ROW_MAJOR
int slot_a(int row, int depth) { return row * kPitchA + quotient(depth, TERMS_IN_SLOT); }
#endif
#if B_ACROSS
#define ORDER_B ROW_MAJOR
int slot_b(int column, int depth) { return kStartB + depth * kPitchB + quotient(column, TERMS_IN_SLOT); }
#else
#define ORDER_B COLUMN_MAJOR
int slot_b(int column, int depth) { return kStartB + column * kPitchB + quotient(depth, TERMS_IN_SLOT); }
#endif
