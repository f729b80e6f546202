/* The collectives. Each takes what memory it needs before the roll call, so that nothing fails on one process after
 * it. A lone process only copies. */
#include "runtime/mpi/collectives.h"

#include "runtime/routines.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <string.h>

/* MPI counts in `int`, so what is longer goes in pieces. Small ones also bound the copies that MPI keeps. */
enum { PIECE_BYTES = 32 << 20 };

static int piece(int64_t bytes, int64_t done)
{
    return (int)(bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES);
}

static uint64_t mix(uint64_t hash, int64_t word)
{
    hash = (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

tns_status tns_meet(tns_context *ctx, tns_group *group, const char *name, const tns_call *call, const int64_t *options)
{
    uint64_t intent = 1;
    for (; *name; name++)
        intent = mix(intent, *name);
    for (const tns_tensor *x = call->results; x < call->results + call->result_count; x++) {
        intent = mix(intent, x->dtype);
        for (int64_t axis = 0; axis < x->rank; axis++)
            intent = mix(intent, x->shape[axis]);
    }
    for (int64_t k = 0; options && k < call->arg_count - call->result_count; k++)
        intent = mix(intent, options[k]);
    return tns_roll_call(ctx, group, intent, call->where);
}

static int64_t option(const tns_call *call, int k)
{
    return *(const int64_t *)call->args[call->result_count + k].data;
}

static void copy(void *to, const void *from, int64_t bytes)
{
    if (bytes > 0)
        memcpy(to, from, bytes);
}

static tns_status copy_operands(const tns_call *call)
{
    for (int64_t k = 0; k < call->result_count; k++)
        copy(call->results[k].data, call->args[k].data, tns_tensor_bytes(&call->results[k]));
    return TNS_OK;
}

/* Reductions */

typedef enum { SUM_F32, SUM_F64, SUM_I64, MAX_I64 } Reduction;

/* A tuple travels as one array of these. MPI may cut it anywhere between two, so each says how it is reduced. */
enum { CELL_BYTES = 496 };
typedef struct {
    union {
        float f32[CELL_BYTES / 4];
        double f64[CELL_BYTES / 8];
        int64_t i64[CELL_BYTES / 8];
    };
    _Alignas(8) Reduction reduction;
} Cell;

static Reduction sum_of(int64_t dtype)
{
    return dtype == TNS_I64 ? SUM_I64 : dtype == TNS_F32 || dtype == TNS_C64 ? SUM_F32 : SUM_F64;
}

#define ALL_LANES(field) for (size_t k = 0; k < sizeof to->field / sizeof *to->field; k++)

static void combine_cell(const Cell *restrict from, Cell *restrict to)
{
    switch (to->reduction) {
    case SUM_F32: ALL_LANES(f32) to->f32[k] += from->f32[k]; break;
    case SUM_F64: ALL_LANES(f64) to->f64[k] += from->f64[k]; break;
    case SUM_I64: ALL_LANES(i64) __builtin_add_overflow(to->i64[k], from->i64[k], &to->i64[k]); break;
    case MAX_I64: ALL_LANES(i64) to->i64[k] = to->i64[k] > from->i64[k] ? to->i64[k] : from->i64[k]; break;
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is MPI_User_function
static void combine_cells(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int k = 0; k < *count; k++)
        combine_cell((const Cell *)from + k, (Cell *)to + k);
}

static void reduce_in_place(const tns_group *group, void *data, int64_t bytes, MPI_Datatype type, MPI_Op op)
{
    int size;
    MPI(Type_size)(type, &size);
    for (int64_t done = 0, count; done < bytes; done += count * size) {
        count = piece(bytes, done) / size;
        MPI(Allreduce)(MPI_IN_PLACE, (char *)data + done, (int)count, type, op, group->communicator);
    }
}

static void reduce_tensor(const tns_group *group, const tns_call *call, bool is_max)
{
    const tns_tensor *x = call->results;
    Reduction sum = sum_of(x->dtype);
    MPI_Datatype type = sum == SUM_F32 ? MPI_FLOAT : sum == SUM_F64 ? MPI_DOUBLE : MPI_INT64_T;
    copy_operands(call);
    reduce_in_place(group, x->data, tns_tensor_bytes(x), type, is_max ? MPI_MAX : MPI_SUM);
}

static int64_t cell_part(int64_t bytes, int64_t done)
{
    return bytes - done < CELL_BYTES ? bytes - done : CELL_BYTES;
}

static void reduce_tuple(tns_group *group, const tns_call *call, bool is_max, Cell *cells)
{
    if (!group->cell) {
        MPI(Type_contiguous)(sizeof(Cell) / sizeof(int64_t), MPI_INT64_T, &group->cell);
        MPI(Type_commit)(&group->cell);
        MPI(Op_create)(combine_cells, true, &group->combine);
    }
    Cell *cell = cells;
    for (const tns_tensor *x = call->args; x < call->args + call->arg_count; x++)
        for (int64_t done = 0, bytes = tns_tensor_bytes(x); done < bytes; done += CELL_BYTES, cell++) {
            *cell = (Cell){.reduction = is_max ? MAX_I64 : sum_of(x->dtype)};
            memcpy(cell, (char *)x->data + done, cell_part(bytes, done));
        }
    reduce_in_place(group, cells, (char *)cell - (char *)cells, group->cell, group->combine);
    for (const tns_tensor *x = call->results; x < call->results + call->result_count; x++)
        for (int64_t done = 0, bytes = tns_tensor_bytes(x); done < bytes; done += CELL_BYTES)
            memcpy((char *)x->data + done, cells++, cell_part(bytes, done));
}

static tns_status reduce(tns_context *ctx, const tns_call *call, bool is_max)
{
    tns_group *group = tns_group_of(ctx, call->where);
    if (!group || group->count == 1)
        return group ? copy_operands(call) : TNS_ERROR_IO;
    int64_t count = 0;
    for (int64_t k = 0; call->arg_count > 1 && k < call->arg_count; k++)
        count += (tns_tensor_bytes(&call->args[k]) + CELL_BYTES - 1) / CELL_BYTES;
    Cell *cells = tns_scratch(ctx, count * (int64_t)sizeof *cells, call->where);
    tns_status status = cells ? tns_meet(ctx, group, is_max ? "all_max" : "all_sum", call, NULL) : TNS_ERROR_MEMORY;
    if (status == TNS_OK && call->arg_count == 1)
        reduce_tensor(group, call, is_max);
    else if (status == TNS_OK)
        reduce_tuple(group, call, is_max, cells);
    return status;
}

tns_status tns_all_sum(tns_context *ctx, const tns_call *call)
{
    return reduce(ctx, call, false);
}

tns_status tns_all_max(tns_context *ctx, const tns_call *call)
{
    return reduce(ctx, call, true);
}

/* Copies */

static void broadcast_bytes(const tns_group *group, char *data, int64_t bytes, int root)
{
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES)
        MPI(Bcast)(data + done, piece(bytes, done), MPI_BYTE, root, group->communicator);
}

tns_status tns_broadcast(tns_context *ctx, const tns_call *call)
{
    tns_group *group = tns_group_of(ctx, call->where);
    int64_t root = option(call, 0);
    tns_status status = group ? tns_meet(ctx, group, "broadcast", call, &root) : TNS_ERROR_IO;
    if (status == TNS_OK && group->index == root)
        copy_operands(call);
    for (int64_t k = 0; status == TNS_OK && group->count > 1 && k < call->result_count; k++)
        broadcast_bytes(group, call->results[k].data, tns_tensor_bytes(&call->results[k]), (int)root);
    return status;
}

tns_neighbours tns_neighbours_of(const tns_group *group, int64_t by, bool wrap)
{
    int count = group->count, step = (int)(by % count), to = group->index + step, from = group->index - step;
    if (wrap)
        return (tns_neighbours){(to + count) % count, (from + count) % count};
    return (tns_neighbours){step == by && to < count ? to : -1, step == by && from < count ? from : -1};
}

static void shift_bytes(const tns_group *group, const char *sent, int to, char *received, int from, int64_t bytes)
{
    if (from < 0 && bytes > 0)
        memset(received, 0, bytes);
    for (int64_t done = 0; done < bytes && (to >= 0 || from >= 0); done += PIECE_BYTES)
        MPI(Sendrecv)(sent + done, piece(bytes, done), MPI_BYTE, to < 0 ? MPI_PROC_NULL : to, 0, received + done,
                      piece(bytes, done), MPI_BYTE, from < 0 ? MPI_PROC_NULL : from, 0, group->communicator,
                      MPI_STATUS_IGNORE);
}

tns_status tns_shift(tns_context *ctx, const tns_call *call)
{
    tns_group *group = tns_group_of(ctx, call->where);
    int64_t options[] = {option(call, 0), option(call, 1)};
    tns_status status = group ? tns_meet(ctx, group, "shift", call, options) : TNS_ERROR_IO;
    if (status != TNS_OK)
        return status;
    tns_neighbours peers = tns_neighbours_of(group, options[0], options[1]);
    if (peers.from == group->index)
        return copy_operands(call);
    for (int64_t k = 0; k < call->result_count; k++)
        shift_bytes(group, call->args[k].data, peers.to, call->results[k].data, peers.from,
                    tns_tensor_bytes(&call->args[k]));
    return TNS_OK;
}

tns_status tns_gather_offsets(tns_context *ctx, tns_group *group, const tns_call *call, int64_t *offsets)
{
    int64_t own = tns_tensor_bytes(call->args), wanted = tns_tensor_bytes(call->results);
    offsets[0] = 0;
    MPI(Allgather)(&own, 1, MPI_INT64_T, offsets + 1, 1, MPI_INT64_T, group->communicator);
    for (int k = 0; k < group->count; k++)
        offsets[k + 1] += offsets[k];
    if (offsets[group->count] == wanted)
        return TNS_OK;
    return tns_fail(ctx, TNS_ERROR_SHAPE, call->where, "the parts to gather have %" PRId64 " bytes, not %" PRId64,
                    offsets[group->count], wanted);
}

/* `counts` has room for two ints per process. */
static void gather_bytes(const tns_group *group, char *data, const int64_t *offsets, int *counts)
{
    int *starts = counts + group->count;
    bool is_short = offsets[group->count] <= PIECE_BYTES;
    for (int k = 0; k < group->count; k++) {
        if (!is_short)
            broadcast_bytes(group, data + offsets[k], offsets[k + 1] - offsets[k], k);
        starts[k] = (int)offsets[k];
        counts[k] = (int)(offsets[k + 1] - offsets[k]);
    }
    if (is_short)
        MPI(Allgatherv)(MPI_IN_PLACE, 0, MPI_BYTE, data, counts, starts, MPI_BYTE, group->communicator);
}

tns_status tns_all_gather(tns_context *ctx, const tns_call *call)
{
    tns_group *group = tns_group_of(ctx, call->where);
    if (!group || group->count == 1)
        return group ? copy_operands(call) : TNS_ERROR_IO;
    int64_t *offsets = tns_scratch(ctx, (2 * (int64_t)group->count + 1) * (int64_t)sizeof *offsets, call->where);
    tns_status status = offsets ? tns_meet(ctx, group, "all_gather", call, NULL) : TNS_ERROR_MEMORY;
    if (status == TNS_OK)
        status = tns_gather_offsets(ctx, group, call, offsets);
    if (status != TNS_OK)
        return status;
    char *data = call->results->data;
    copy(data + offsets[group->index], call->args->data, tns_tensor_bytes(call->args));
    gather_bytes(group, data, offsets, (int *)(offsets + group->count + 1));
    return TNS_OK;
}
