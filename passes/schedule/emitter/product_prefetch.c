/* What a product's innermost loop fetches for later blocks and tiles, whose runs are too short or too many for the
 * hardware to follow. */
#include "passes/schedule/emitter/product.h"

#include "passes/analysis/broadcasts.h"

#include <math.h>

/* The step's position among the last `period`, a power of two. */
static Dim turn_of(Tile *t, int period)
{
    Emitter *e = t->e;
    return symbol_for(e, loop_binary(e->u, OP_AND, dim_step(e, t->step), int_step(e, period - 1)), NULL);
}

/* The address `ahead` elements past the tile's point in a tensor that an operand reads. */
static Step *past_point(Tile *t, Access stored, Dim ahead)
{
    Dim offset = dim_add(dim_at(place_offset(place_of(t->e, stored.value), stored.index), t->point), ahead);
    return point_pointer(&(Point){.e = t->e, .lanes = 1}, stored.value, offset);
}

static bool is_beyond_cache(Emitter *e, Access stored)
{
    return value_bytes(stored.value) > 2.0 * e->target->l2_bytes && !place_of(e, stored.value)->origin.count;
}

static void prefetch_left(Tile *t, Access stored, Dim row, Dim ahead)
{
    tile_move(t, t->product->rows, row);
    loop_do(t->e->u, STEP_PREFETCH, STEPS(past_point(t, stored, ahead)));
}

/* The rows of a block are too short for the hardware to prefetch, so each step in depth fetches a line of the next. */
static void prefetch_rows(Tile *t, Dims rows, Axes innermost)
{
    enum { TURNS = 8, SHORTEST_DEPTH = 64 };
    Emitter *e = t->e;
    Access stored = behind_views(e, t->product->left);
    Dim along, across;
    double step = stride_along(e, t->stage, stored, LAST_AXIS_NUMBER(innermost), &along);
    if (isnan(stride_along(e, t->stage, stored, LAST_AXIS_NUMBER(t->product->rows), &across)) ||
        dim_estimate(tile_count(t, innermost)) < SHORTEST_DEPTH)
        return;
    if (step == 1) {
        prefetch_left(t, stored, LAST(rows), dim_mul(dim_offset(turn_of(t, TURNS), 1), across));
    } else if (is_beyond_cache(e, stored)) {
        prefetch_left(t, stored, dim_offset(LAST(rows), rows.count), dim_const(0));
    }
}

/* A transposed operand is packed from many short runs, so each step in depth fetches one of the next tile's: unless
 * that lies deeper, since it would push this one out of the cache. */
static void prefetch_packed(Tile *t, Dims rows)
{
    int axis = LAST_AXIS_NUMBER(t->product->rows);
    Access stored = t->origins[LEFT];
    Dim across, tile = t->ranges.at[axis].most;
    if (!follows_data(stored) && tile != t->stage->extents.at[axis] && !t->result.accumulates &&
        stride_along(t->e, t->stage, stored, axis, &across) == 1)
        prefetch_left(t, stored, LAST(rows), tile);
}

/* Whether few rows sweep a large right operand, otherwise than straight through memory. */
static bool sweeps_right(Tile *t, Access stored)
{
    const Product *product = t->product;
    Ints rows = axes_in(product->rows);
    Dim exact;
    if (product->direct || !stored.value || follows_data(stored) || !is_beyond_cache(t->e, stored) ||
        ANY_OF(axis, rows, t->ranges.at[axis].most != t->stage->extents.at[axis]))
        return false;
    return stride_along(t->e, t->stage, stored, LAST_AXIS_NUMBER(t->run), &exact) != 1 ||
           stride_along(t->e, t->stage, stored, LAST_AXIS_NUMBER(product->depth), &exact) >
               product->tile_vectors * product->lanes;
}

/* How far the next tile lies ahead in the right operand, or NULL if there is none. */
static Dim next_tile(Tile *t, Dims strides)
{
    Emitter *e = t->e;
    Step *distance = NULL;
    EACH (axis, t->order) {
        Range range = t->ranges.at[axis];
        if (range.most == t->stage->extents.at[axis])
            continue;
        Step *onward = dim_step(e, dim_mul(range.most, strides.at[axis]));
        if (distance) {
            Dim rest = dim_sub(t->stage->extents.at[axis], dim_add(range.start, range.most));
            Step *anew = loop_binary(e->u, OP_SUB, distance, dim_step(e, dim_mul(range.start, strides.at[axis])));
            onward = loop_select(e->u, loop_binary(e->u, OP_LT, int_step(e, 0), dim_step(e, rest)), onward, anew);
        }
        distance = onward;
    }
    return distance ? symbol_for(e, distance, NULL) : NULL;
}

Dim tile_next_right(Tile *t)
{
    if (!t->run || !sweeps_right(t, t->origins[RIGHT]))
        return NULL;
    Dims strides = LIST_ZEROED(Dims, t->ranges.count);
    Dim next_item = NULL;
    EACH (range, t->ranges) {
        if (isnan(stride_along(t->e, t->stage, t->origins[RIGHT], range_at, &strides.at[range_at])))
            return NULL;
        if (!((t->product->rows | t->product->depth | t->run) & AXIS(range_at)) && !dim_is(range.most, 1))
            next_item = strides.at[range_at];
    }
    return next_item ? next_item : next_tile(t, strides);
}

Dims tile_share(const Tile *t, int count, int blocks)
{
    int each = (count - 1) / MAX(blocks, 1) + 1;
    Dims share = {0};
    for (int k = 0; k < each; k++)
        PUSH(share, dim_mod(dim_offset(dim_scale(t->row_block, each), k), dim_const(count)));
    return share;
}

/* Each block of rows fetches its share of what the next tile has in the place of these columns. In a transposed operand
 * a line holds several steps, which take the columns in turn. */
static void prefetch_right(Tile *t, Dims columns)
{
    Access stored = t->origins[RIGHT];
    Dim across;
    int lanes = t->product->lanes;
    bool is_transposed = stride_along(t->e, t->stage, stored, LAST_AXIS_NUMBER(t->run), &across) > 2;
    double blocks = ceil(dim_estimate(tile_count(t, t->product->rows)) / t->product->tile_rows);
    Dims share = tile_share(t, columns.count, (int)fmin(blocks, columns.count));
    tile_move(t, t->run, columns.at[0]);
    EACH (vector, share) {
        Dim column = dim_add(dim_scale(vector, lanes), is_transposed ? turn_of(t, lanes) : dim_const(0));
        loop_prefetch_far(t->e->u, past_point(t, stored, dim_add(t->ahead, dim_mul(column, across))));
    }
}

void tile_prefetch(Tile *t, Dims rows, Dims columns, Axes innermost)
{
    if (t->operands[LEFT].value == t->product->left.value)
        prefetch_rows(t, rows, innermost);
    else
        prefetch_packed(t, rows);
    if (t->ahead)
        prefetch_right(t, columns);
}
