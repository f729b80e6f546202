/* Rewrites that look at more than one instruction.
 *
 *     exp(spread(x))                 =>  spread(exp(x))
 *     sum(spread(x))                 =>  x * count
 *     x + scatter_add(zeros, u)      =>  scatter_add(x, u), for integers
 *     scatter(x, u, at)[at]          =>  u
 *     svdvals(a), beside svd(a)      =>  svd(a).s
 *
 * An axis of extent 1 counts as a broadcast, so `keepdims` leaves no trace in the arithmetic.
 * Each rule gives the instruction's new result, or NULL if it does not apply. */
#include "ir/rewrite.h"
#include "passes/analysis/broadcasts.h"
#include "passes/analysis/compact.h"
#include "passes/analysis/uses.h"
#include "passes/simplify/simplify.h"

#include <string.h>

/* Longer chains of scatters stay where they are, or a long sum would move its first terms again and again. */
enum { LONGEST_MOVED_CHAIN = 8 };

typedef struct {
    Rewriter r;
    Uses uses;
    Map origins;
} Algebra;

/* An elementwise op, or a gather, whose first operand has a shape of its own. */
static Value *before_broadcast(Algebra *a, const Inst *inst)
{
    Builder *b = a->r.b;
    Type type = rewritten_type(&a->r, inst->results.at[0]);
    Values args = rewritten_all(&a->r, inst->args), aligned = SLICE(args, inst->op == OP_GATHER, args.count);
    Attributes attr = {.dims = rewritten_dims(&a->r, inst->attr.dims)};
    Axes flat = FIRST_AXES(type.shape.count) & ~map_axes(attr.dims);
    EACH (arg, aligned)
        flat &= flat_axes(arg);
    if (!flat)
        return NULL;
    EACH (arg, aligned)
        aligned.at[arg_at] = drop_axes(b, arg, flat);
    attr.dims = map_along(attr.dims, type.shape, ~flat);
    Type small = {type.dtype, dims_on(type.shape, ~flat)};
    Value *once = ir_build_value(b, inst->op, args, attr, small);
    return ir_spread(b, once, type.shape, flat);
}

static Value *reduce_broadcast(Algebra *a, const Inst *inst)
{
    Builder *b = a->r.b;
    Value *x = rewritten(&a->r, inst->args.at[0]);
    Axes axes = inst->attr.axes, flat = flat_axes(x) & (inst->attr.combine == OP_MUL ? ~axes : ~(Axes)0);
    if (!flat)
        return NULL;
    Value *small = drop_axes(b, x, flat);
    small = ir_reduce(b, inst->attr.combine, small, axes_among(axes, ~flat));
    small = combine_copies(b, inst->attr.combine, small, dims_product(dims_on(x->shape, flat & axes)));
    return ir_spread(b, small, dims_on(x->shape, ~axes), axes_among(flat, ~axes));
}

/* Whether an old value is a short chain of adding scatters into zeros, which nothing else reads. */
static bool is_sparse(Algebra *a, const Value *value)
{
    for (int length = 0; length < LONGEST_MOVED_CHAIN; length++) {
        const Inst *scatter = value_def(value, OP_SCATTER);
        if (!scatter || scatter->attr.combine != OP_ADD || !used_once(&a->uses, value))
            return false;
        value = scatter->args.at[0];
        if (value_is(value, 0))
            return true;
    }
    return false;
}

/* Adds a sparse value to `base`, or subtracts it. */
static Value *scatter_onto(Algebra *a, Value *base, Op op, const Value *sparse)
{
    const Inst *scatter = value_def(sparse, OP_SCATTER);
    if (!scatter)
        return base;
    base = scatter_onto(a, base, op, scatter->args.at[0]);
    Value *updates = rewritten(&a->r, scatter->args.at[1]);
    if (op == OP_SUB)
        updates = ir_unary(a->r.b, OP_NEG, updates);
    Values indices = rewritten_all(&a->r, SLICE(scatter->args, 2, scatter->args.count));
    return ir_scatter(a->r.b, OP_ADD, base, updates, rewritten_dims(&a->r, scatter->attr.dims), indices);
}

/* With floats this would round differently at a repeated index. Gradients are summed in place from the start. */
static Value *add_sparse(Algebra *a, const Inst *inst)
{
    if (dtype_is_inexact(inst->results.at[0]->dtype))
        return NULL;
    for (int k = 1; k >= (inst->op == OP_SUB); k--)
        if (is_sparse(a, inst->args.at[k]) && inst->args.at[k]->region == inst->results.at[0]->region)
            return scatter_onto(a, rewritten(&a->r, inst->args.at[!k]), inst->op, inst->args.at[k]);
    return NULL;
}

typedef enum { MISSES, HITS, UNKNOWN } Overlap;

/* Compares one entry of a read's map with that of a write, which may be fixed or count along an axis of the updates. */
static Overlap overlap_on_axis(Dim read, Dim write, Dims *in_updates)
{
    const Atom *axis = NULL;
    EACH (leaf, write->leaves) {
        if (leaf->kind == ATOM_OPERAND || (leaf->kind == ATOM_AXIS && axis))
            return UNKNOWN;
        axis = leaf->kind == ATOM_AXIS ? leaf : axis;
    }
    Dim slope, start = write, extent = axis ? axis->left : dim_const(1);
    if (axis && (!dim_split(write, axis->self, &slope, &start) || !dim_is(slope, 1) || in_updates->at[axis->position]))
        return UNKNOWN;
    Dim offset = dim_sub(read, start);
    if (axis)
        in_updates->at[axis->position] = offset;
    if (dim_at_most(offset, dim_const(-1)) || dim_at_most(extent, offset))
        return MISSES;
    return dim_within(offset, extent) ? HITS : UNKNOWN;
}

/* If a read hits, `*in_updates` is its map into the updates. */
static Overlap overlap(Dims read, const Inst *scatter, Dims *in_updates)
{
    Dims shape = scatter->args.at[1]->shape;
    *in_updates = LIST_ZEROED(Dims, shape.count);
    Overlap all = HITS;
    EACH (write, scatter->attr.dims) {
        Overlap one = overlap_on_axis(read.at[write_at], write, in_updates);
        if (one == MISSES)
            return MISSES;
        all = MAX(all, one);
    }
    EACH (extent, shape)
        if (dim_is(extent, 1))
            in_updates->at[extent_at] = dim_const(0);
        else if (!in_updates->at[extent_at])
            all = UNKNOWN;
    return all;
}

/* Reading behind a scatter that stays would keep its operand alive, and so turn an update in place into a copy. */
static Value *read_through(Builder *b, Value *x, Dims shape, Dims map, bool is_only_use, int depth)
{
    const Inst *scatter = value_def(x, OP_SCATTER);
    Dims in_updates;
    Overlap found = scatter && depth < LONGEST_MOVED_CHAIN ? overlap(map, scatter, &in_updates) : UNKNOWN;
    if (found == UNKNOWN)
        return (is_only_use && depth == 1) || value_is_const(x, NULL) ? ir_view(b, x, shape, map) : NULL;
    Value *written = found == HITS ? ir_view(b, scatter->args.at[1], shape, in_updates) : NULL;
    if (written && scatter->attr.combine == OP_COPY)
        return written;
    Value *before = read_through(b, scatter->args.at[0], shape, map, is_only_use, depth + 1);
    return before && written ? ir_binary(b, scatter->attr.combine, before, written) : before;
}

static Value *read_written(Algebra *a, const Inst *inst)
{
    Value *x = rewritten(&a->r, inst->args.at[0]);
    if (!value_def(x, OP_SCATTER) || !inst_stays_inside(inst))
        return NULL;
    bool is_only_use = value_def(inst->args.at[0], OP_SCATTER) && used_once(&a->uses, inst->args.at[0]);
    Dims shape = rewritten_dims(&a->r, inst->results.at[0]->shape);
    return read_through(a->r.b, x, shape, rewritten_dims(&a->r, inst->attr.dims), is_only_use, 0);
}

/* A concat must be stored, but a choice among its parts can be decoded where it is used. */
static Value *choose_part(Algebra *a, const Inst *concat)
{
    Builder *b = a->r.b;
    Dims shape = rewritten_dims(&a->r, concat->results.at[0]->shape), map = dims_axes(shape);
    int axis = concat->attr.axis;
    Value *chosen = NULL;
    EACH (part, concat->args) {
        Value *own = rewritten(&a->r, part), *padded = ir_view(b, own, shape, map);
        Value *place = ir_index(b, shape, map.at[axis]);
        chosen = chosen ? ir_select(b, ir_binary(b, OP_LT, place, ir_const_like(b, place, 0)), chosen, padded) : padded;
        map = CLONE(map);
        map.at[axis] = dim_sub(map.at[axis], own->shape.at[axis]);
    }
    return chosen;
}

/* The two halves of a subscript's check, if its arithmetic keeps it in range. */
static bool is_in_range(const Inst *inst)
{
    Scalar limit;
    if (inst->op != OP_LE && inst->op != OP_LT)
        return false;
    if (inst->op == OP_LE && value_is(inst->args.at[0], 0))
        return value_ceiling(inst->args.at[1]) >= 0;
    int64_t ceiling = value_ceiling(inst->args.at[0]);
    return ceiling >= 0 && value_is_const(inst->args.at[1], &limit) && ceiling - (inst->op == OP_LE) < limit.i;
}

static Value *apply_rules(Algebra *a, const Inst *inst)
{
    if (inst->op == OP_CONCAT && joins_codes(&a->origins, inst))
        return choose_part(a, inst);
    if (is_in_range(inst))
        return ir_const(a->r.b, rewritten_type(&a->r, inst->results.at[0]), (Scalar){.i = 1});
    if (inst->op == OP_VIEW)
        return read_written(a, inst);
    if (inst->op == OP_GATHER)
        return before_broadcast(a, inst);
    if (inst->op == OP_REDUCE)
        return reduce_broadcast(a, inst);
    Value *result = inst->op == OP_ADD || inst->op == OP_SUB ? add_sparse(a, inst) : NULL;
    return result || !op_is(inst->op, ELEMENTWISE) ? result : before_broadcast(a, inst);
}

/* These give the same values first with or without their vectors, but for rounding. `eig` may order them otherwise. */
static bool is_spectral(const Inst *inst)
{
    return inst->op == OP_CALL && inst->attr.call == CALL_PURE &&
           (!strcmp(inst->attr.name, "svd") || !strcmp(inst->attr.name, "eigh"));
}

/* A derivative of the values needs the vectors. Both calls become the same, and the builder merges them. */
static const Inst *with_vectors(const Inst *call)
{
    EACH (other, call->results.at[0]->region->insts)
        if (is_spectral(other) && other->results.count > 1 && other->args.at[0] == call->args.at[0] &&
            !strcmp(other->attr.name, call->attr.name))
            return other;
    return NULL;
}

static void visit(Rewriter *r, const Inst *inst)
{
    const Inst *fuller = is_spectral(inst) && inst->results.count == 1 ? with_vectors(inst) : NULL;
    if (fuller)
        rewrite_copy(r, fuller);
    rewrite_replace(r, inst, fuller ? rewritten(r, fuller->results.at[0]) : apply_rules((Algebra *)r, inst));
}

Region *apply_algebra(Builder *b, const Region *region)
{
    Algebra a = {.r = {.b = b, .visit = visit}, .uses = uses_in(region)};
    return rewrite_region(&a.r, region);
}
