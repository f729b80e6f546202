/* A strip goes four rows of the matrix at a time. Those lie too far apart for the processor to foresee them. */
#include "runtime/fft/strip.h"

#include "runtime/vectorised.h"

#include <stdbool.h>
#include <string.h>

enum { SIDE = 4, ROWS_AHEAD = 12, CACHE_LINE = 64 };

typedef uint64_t Four __attribute__((vector_size(32), aligned(4), may_alias));

INLINED void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step)
{
    Four a = *(const Four *)from, b = *(const Four *)(from + from_step);
    Four c = *(const Four *)(from + 2 * from_step), d = *(const Four *)(from + 3 * from_step);
    Four upper[] = {__builtin_shufflevector(a, b, 0, 4, 2, 6), __builtin_shufflevector(a, b, 1, 5, 3, 7)};
    Four lower[] = {__builtin_shufflevector(c, d, 0, 4, 2, 6), __builtin_shufflevector(c, d, 1, 5, 3, 7)};
#pragma GCC unroll 2
    for (int k = 0; k < 2; k++) {
        *(Four *)(to + k * to_step) = __builtin_shufflevector(upper[k], lower[k], 0, 1, 4, 5);
        *(Four *)(to + (k + 2) * to_step) = __builtin_shufflevector(upper[k], lower[k], 2, 3, 6, 7);
    }
}

INLINED void transpose(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t rows, int64_t columns,
                       int64_t width)
{
    if (width == sizeof(uint64_t) && rows == SIDE && columns == SIDE) {
        transpose_square(to, to_step, from, from_step);
        return;
    }
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++)
            memcpy(to + j * to_step + i * width, from + i * from_step + j * width, width);
}

INLINED void move_elements(tns_strip s, int64_t width, bool gathers)
{
    for (int64_t i = 0; i < s.length; i += SIDE) {
        for (int64_t next = i + ROWS_AHEAD; next < i + ROWS_AHEAD + SIDE && next < s.length; next++)
            for (int64_t k = 0; k < s.count * width; k += CACHE_LINE)
                __builtin_prefetch(s.columns + next * s.matrix_step + k);
        for (int64_t j = 0; j < s.count; j += SIDE) {
            char *column = s.columns + i * s.matrix_step + j * width, *row = s.rows + j * s.row_step + i * width;
            int64_t down = s.length - i < SIDE ? s.length - i : SIDE, across = s.count - j < SIDE ? s.count - j : SIDE;
            if (gathers)
                transpose(row, s.row_step, column, s.matrix_step, down, across, width);
            else
                transpose(column, s.matrix_step, row, s.row_step, across, down, width);
        }
    }
}

TNS_VECTORISED static void move(tns_strip s, bool gathers)
{
    switch (s.width) {
    case 4: move_elements(s, 4, gathers); break;
    case 8: move_elements(s, 8, gathers); break;
    default: move_elements(s, 16, gathers);
    }
}

void tns_gather_strip(tns_strip s)
{
    move(s, true);
}

void tns_scatter_strip(tns_strip s)
{
    move(s, false);
}
