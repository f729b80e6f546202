/* Leaves the scheduler only checks of scalars.
 *
 *     check c, shown    =>    if !all(c) { for each position p { check c[p], shown[p] } }
 *
 * So a check that holds costs one reduction, which fuses with whatever computes its condition. The search computes its
 * elements again, or else subscripts that are used inside a sum would be stored for the sake of a message. A GPU's host
 * would have to wait to take the branch, so there the reduction is the search for the first false position. */
#include "ir/rewrite.h"
#include "passes/analysis/broadcasts.h"
#include "passes/passes.h"
#include "passes/schedule/plan.h"

#include <math.h>

enum { MOST_RECOMPUTED = 100 }; /* instructions for one check */

typedef struct {
    Rewriter r;
    bool branches;

    /* For one check. */
    const Region *region;
    Map sizes;
    Table elements;
    int recomputed;
} Checker;

/* Whether an element of it follows from one element of each operand. */
static bool is_pointwise(const Checker *c, const Value *value)
{
    const Inst *def = value->def;
    return def && value->shape.count && value->region == c->region &&
           (op_is(def->op, ELEMENTWISE) || def->op == OP_INDEX || def->op == OP_CONST ||
            (def->op == OP_VIEW && inst_stays_inside(def)));
}

/* The elements of the largest tensor that must be kept to compute it again. */
static int64_t kept_size(Checker *c, const Value *value, int depth)
{
    if (!is_pointwise(c, value) || depth > MOST_RECOMPUTED)
        return (int64_t)fmin(likely_size(value->shape), 0x1p60);
    if (!map_get_number(&c->sizes, value)) {
        int64_t size = 1;
        EACH (arg, value->def->args) {
            int64_t own = kept_size(c, arg, depth + 1);
            size = MAX(size, own);
        }
        map_set_number(&c->sizes, value, size);
    }
    return map_get_number(&c->sizes, value);
}

static Value *element_at(Checker *c, Value *value, Dims index)
{
    Builder *b = c->r.b;
    if (!value->shape.count)
        return value;
    const Element *known = element_find(&c->elements, (Element){.value = value, .index = index});
    if (known)
        return known->result;
    const Inst *def = value->def;
    bool gains = value->dtype == TNS_BOOL || 2.0 * (double)kept_size(c, value, 0) <= likely_size(value->shape);
    Value *element;
    if (!is_pointwise(c, value) || !gains || !def->args.count || c->recomputed++ >= MOST_RECOMPUTED)
        element = ir_view(b, value, (Dims){0}, index);
    else if (def->op == OP_VIEW)
        element = element_at(c, def->args.at[0], dims_at(def->attr.dims, index));
    else
        element = ir_build_value(b, def->op, MAPPED(Values, arg, def->args, element_at(c, arg, index)), def->attr,
                                 (Type){.dtype = value->dtype});
    element_add(&c->elements, (Element){.value = value, .index = index, .result = element});
    return element;
}

static void check_at(Checker *c, const Inst *check, Value *holds, Values args, Dims index)
{
    Values shown = MAPPED(Values, value, SLICE(args, 1, args.count), element_at(c, value, index));
    ir_check(c->r.b, holds, check->attr.status, check->attr.text, shown);
}

static void check_each(Checker *c, const Inst *check, Values args, Dims index)
{
    Builder *b = c->r.b;
    Dims shape = args.at[0]->shape;
    if (index.count == shape.count) {
        check_at(c, check, element_at(c, args.at[0], index), args, index);
        return;
    }
    Dim count = shape.at[index.count];
    ir_open(b);
    PUSH(index, ir_value_dim(ir_index_param(b, "place", count)));
    check_each(c, check, args, index);
    ir_for(b, count, (Values){0}, ir_close(b, (Values){0}));
}

static void check_first_false(Checker *c, const Inst *check, Values args)
{
    Builder *b = c->r.b;
    Dims shape = args.at[0]->shape;
    Value *positions = ir_index(b, shape, dims_flatten(dims_axes(shape), shape));
    Value *never = ir_const(b, (Type){.dtype = TNS_I64}, op_identity(OP_MIN, TNS_I64));
    Value *first = ir_reduce(b, OP_MIN, ir_select(b, args.at[0], never, positions), FIRST_AXES(shape.count));
    check_at(c, check, ir_binary(b, OP_EQ, first, never), args, dims_unflatten(ir_value_dim(first), shape));
}

static bool shows_tensors(const Inst *check)
{
    return ANY_OF(value, SLICE(check->args, 1, check->args.count), value->shape.count);
}

static void visit(Rewriter *r, const Inst *inst)
{
    if (inst->op != OP_CHECK || !inst->args.at[0]->shape.count) {
        rewrite_copy(r, inst);
        return;
    }
    Values args = rewritten_all(r, inst->args);
    Checker *c = (Checker *)r;
    *c = (Checker){.r = *r, .branches = c->branches, .region = r->b->region};
    if (shows_tensors(inst) && !c->branches) {
        check_first_false(c, inst, args);
        return;
    }
    Value *holds = ir_reduce(r->b, OP_AND, args.at[0], FIRST_AXES(args.at[0]->shape.count));
    if (!shows_tensors(inst)) {
        ir_check(r->b, holds, inst->attr.status, inst->attr.text, SLICE(args, 1, args.count));
        return;
    }
    ir_open(r->b);
    Region *nothing = ir_close(r->b, (Values){0});
    ir_open(r->b);
    check_each(c, inst, args, (Dims){0});
    Region *failure = ir_close(r->b, (Values){0});
    ir_if(r->b, holds, nothing, failure);
}

void pass_checks(const Pipeline *p, Function *function)
{
    Checker checker = {.r.visit = visit, .branches = !target_is_gpu(&p->target)};
    rewrite_function(&checker.r, p->module, function);
}
