/* Moves some neighbouring columns of a large matrix into rows, and back. */
#pragma once

#include <stdint.h>

typedef struct {
    char *columns, *rows;
    int64_t length, count;         /* of the columns */
    int64_t matrix_step, row_step; /* bytes from each row of the matrix to the next, and from each of `rows` */
    int width;                     /* of an element: 4, 8 or 16 bytes */
} tns_strip;

void tns_gather_strip(tns_strip s);
void tns_scatter_strip(tns_strip s);
