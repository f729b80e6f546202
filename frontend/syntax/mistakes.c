/* Words a syntax error, with advice where it looks like a habit from Python, C or Rust. */
#include "frontend/syntax/parse.h"

#include <ctype.h>
#include <string.h>

static const char *span_text(Span span)
{
    return span.source ? format("%.*s", span.stop - span.start, span.source->text + span.start) : "";
}

/* Names a whole class of tokens where one is expected, and leaves out the operators that could always go on. */
static const char *expected_text(Strings expected)
{
    static const char *const punctuation[] = {";", ",", ")", "]", "{", "=>", "=", "..", ":"};
    if (strings_contain(expected, "import") && strings_contain(expected, "let"))
        return "an expression, a statement or a definition";
    if (strings_contain(expected, "import"))
        return "`fn`, `export`, `const`, `type`, `test`, `rule`, `extern` or `import`";
    if (strings_contain(expected, "let"))
        return "a statement or `}`";
    if (strings_contain(expected, "a number"))
        return "an expression";
    if (strings_contain(expected, "+") && strings_contain(expected, ";"))
        return "`;`";
    Strings shown = {0};
    for (int k = 0; k < COUNT(punctuation) && strings_contain(expected, "+"); k++)
        if (strings_contain(expected, punctuation[k]) && !(*punctuation[k] == '=' && shown.count))
            PUSH(shown, format("`%s`", punctuation[k]));
    EACH (token, expected)
        if (!strings_contain(expected, "+") && strcmp(token, "einsum or grad") != 0)
            PUSH(shown, strchr(token, ' ') ? token : format("`%s`", token));
    const char *last = POP(shown);
    return shown.count ? format("%s or %s", strings_join(shown, ", "), last) : last;
}

/* What someone used to Python or C may have meant by a word that stands at the error or just before it. */
static const char *habit_advice(const char *token)
{
    static const char *const habits[][2] = {
        {"and", "write `&&`, or `&` for tensors"},
        {"or", "write `||`, or `|` for tensors"},
        {"not", "write `!`"},
        {"def", "a function starts with `fn`"},
        {"lambda", "write `fn(x) => ...`"},
        {"elif", "write `else if`"},
        {"is", "compare with `==`"},
        {"as", "a dtype converts: `f32(x)`"},
        {"assert", "write `assert(condition);`"},
        {"class", "a tuple groups values, and `type Model = (w: f32[3], b: f32);` names its type"},
        {"struct", "a tuple groups values, and `type Model = (w: f32[3], b: f32);` names its type"},
        {"mut", "a variable that changes is declared with `var`"},
    };
    for (int k = 0; k < COUNT(habits); k++)
        if (!strcmp(token, habits[k][0]))
            return habits[k][1];
    return NULL;
}

/* Where an operand is expected. */
static const char *operand_advice(const char *previous, const char *found)
{
    if (!strcmp(found, "var"))
        return "`var` declares a variable; the statistic is `variance`";
    if (!strcmp(found, "=") && strstr(" % // ** @ & | ^ << >> ", format(" %s ", previous)))
        return format("write `x = x %s y`", previous);
    if (!strcmp(found, "+") && !strcmp(previous, "+"))
        return "write `x += 1`";
    if (!strcmp(found, "=") && !strcmp(previous, ".."))
        return "a range leaves out its end: write `a..b + 1`";
    return strcmp(found, "{") ? NULL : "a tuple with names stands for a dictionary: `(w = 1.0, b = 2.0)`";
}

/* Where an item of the file is expected, or the path of an import. */
static const char *item_advice(const char *previous, const char *found)
{
    if (!strcmp(previous, "import") || !strcmp(found, "from"))
        return "the library needs no import, and a file takes one as `import \"layers.tns\";`";
    if (!strcmp(found, "let") || !strcmp(found, "var"))
        return "outside a function a value is a `const`, and nothing varies";
    return isalpha((unsigned char)*found) ? "statements stand in a function: `fn main() { ... }`" : NULL;
}

/* For a separator or a bracket that another language has in this place. */
static const char *punctuation_advice(const char *previous, const char *found, Strings expected)
{
    if (!strcmp(found, ",") && (strings_contain(expected, ";") || strings_contain(expected, "=")))
        return "several values stand in parentheses: `(a, b)`";
    if (!strcmp(found, ":") && strings_contain(expected, ")"))
        return "a name takes its value with `=`: `(w = 1.0, b = 2.0)`";
    if (!strcmp(found, "(") && !strcmp(previous, "for"))
        return "a loop is written `for i in 0..n { ... }`";
    if (!strcmp(found, "[") && !strcmp(previous, ":"))
        return "a type starts with its dtype: `f32[N, 3]`";
    if (*found == '"' && !strcmp(previous, "f"))
        return "`print` takes several values: `print(\"x =\", x)`";
    return NULL;
}

static const char *advice(const char *previous, const char *found, Strings expected)
{
    bool after_operand = strings_contain(expected, "+");
    if (habit_advice(found) || habit_advice(previous))
        return habit_advice(found) ? habit_advice(found) : habit_advice(previous);
    if (after_operand && !strings_contain(expected, "<") && found[0] && strchr("<>=!", found[0]))
        return "comparisons do not chain, and `&` binds tighter: write `a < b && b < c`, or `(a < b) & (b < c)` for "
               "tensors";
    if ((after_operand || strings_contain(expected, "a number")) && !strcmp(found, "if"))
        return "a conditional expression is written `condition ? a : b`";
    if (after_operand && !strcmp(found, "for"))
        return "a comprehension is written `map[i in n](...)`";
    if (after_operand && strings_contain(expected, ".."))
        return "a range is written `0..n`, and a loop over a tensor as `for i in 0..len(x)`";
    if (after_operand && strings_contain(expected, "{") && !strcmp(found, ":"))
        return "a block stands in braces";
    if (strings_contain(expected, "+=") && !strcmp(found, "}"))
        return "a block gives its result with `return ...;`";
    if (after_operand && found[0] == '.' && found[1] >= '0' && found[1] <= '9')
        return format("an item of a tuple is read with `[%s]`", found + 1);
    if (!strcmp(found, "//") || !strcmp(found, "/"))
        return "a comment starts with `#`";
    if (!strcmp(previous, "import") || (strings_contain(expected, "import") && !strings_contain(expected, "let")))
        return item_advice(previous, found);
    if (strings_contain(expected, "a name") && !strings_contain(expected, "a number") && found[0] >= 'a' &&
        found[0] <= 'z')
        return format("`%s` is a reserved word", found);
    return strings_contain(expected, "a number") ? operand_advice(previous, found)
                                                 : punctuation_advice(previous, found, expected);
}

void parser_refuse(const Parser *parser, Strings expected)
{
    Span at = parser->token, previous = parser->previous;
    bool at_end = at.start == at.stop;
    if (at_end && parser->may_go_on)
        diag_abandon();
    const char *found =
        at_end ? format("the end of the %s", parser->stage ? "input" : "file") : format("`%.40s`", span_text(at));
    /* What a line lacks is missing at its end, not at the start of the next. */
    bool on_new_line =
        previous.source && memchr(at.source->text + previous.stop, '\n', (size_t)(at.start - previous.stop));
    if (previous.source &&
        (at_end || (on_new_line && strings_contain(expected, ";") && !strings_contain(expected, "let"))))
        at = (Span){at.source, previous.stop, previous.stop};
    Diag *diag = diag_error(span_loc(at), "expected %s, found %s", expected_text(expected), found);
    const char *help = advice(span_text(previous), span_text(parser->token), expected);
    if (help)
        diag_note(diag, NULL, "%s", help);
    diag_abandon();
}
