# awk -f calls.awk src/core/calls.h TEMPLATE: prints the template of the Fortran module, with the
# library's table of calls written out at the lines @CALL_NAMES@, @CALL_INTERFACES@ and
# @CALL_SUBROUTINES@. calls.h says what a row holds.

# How a kind of parameter is declared in the subroutine and in the C interface, and what the
# subroutine passes. In the last, NAME is the parameter, and PLACED the draw's tensor: see calls.h.
function define(what, in_fortran, in_c, passed) {
    declared["subroutine", what] = in_fortran
    declared["interface", what] = in_c
    passed_as[what] = passed
}

BEGIN {
    WIDTH = 100
    POINTER = "type(c_ptr), value"
    TENSOR = "type(isodrop_tensor), intent(in), target"
    define("DRAW", "type(isodrop_draw), intent(in)", "type(c_draw), intent(in)",
           "draw_in_c(NAME, PLACED)")
    define("KEYS", "type(c_ptr), intent(in), target, optional", POINTER, "or_null(NAME)")
    define("REAL", "real(c_double), intent(in)", "real(c_double), value", "NAME")
    define("INTEGER", "integer(c_int64_t), intent(in)", "integer(c_int64_t), value", "NAME")
    define("FLAGS", "integer, intent(in)", "integer(c_int32_t), value", "int(NAME, c_int32_t)")
    define("NEEDED", TENSOR, "type(c_tensor), intent(in), target", "in_c(NAME)")
    define("OPTIONAL", TENSOR ", optional", POINTER, "given(NAME, kept_NAME)")
    alias["READS"] = alias["WRITES"] = "NEEDED"
    alias["MAY_READ"] = alias["MAY_WRITE"] = alias["BROADCASTS"] = "OPTIONAL"
}

function fail(cause) {
    print "calls.awk: " cause | "cat >&2"
    exit 1
}

# Sets name[c], count[c], and kind[c, p] and parameter[c, p] for call c and its parameter p.
function read_table(text,    rows, words, c, p) {
    calls = split(text, rows, / CALL\(/) - 1
    if (calls < 1)
        fail("the first file has no CALL_TABLE")
    for (c = 1; c <= calls; c++) {
        gsub(/[^A-Za-z0-9_]+/, " ", rows[c + 1])
        count[c] = (split(rows[c + 1], words, " ") - 4) / 3
        name[c] = words[2]
        for (p = 1; p <= count[c]; p++) {
            kind[c, p] = words[3 * p + 2] in alias ? alias[words[3 * p + 2]] : words[3 * p + 2]
            parameter[c, p] = words[3 * p + 3]
            if (!(kind[c, p] in passed_as))
                fail(name[c] " has a parameter of the unknown kind " kind[c, p])
        }
    }
}

# Prints a statement, and continues it after a comma where it is too long.
function put(indent, statement,    pieces, n, i, line) {
    n = split(statement, pieces, ", ")
    line = indent pieces[1]
    for (i = 2; i <= n; i++) {
        if (length(line ", " pieces[i] ", &") > WIDTH) {
            print line ", &"
            line = indent "        " pieces[i]
        } else {
            line = line ", " pieces[i]
        }
    }
    print line
}

function parameters_of(c,    p, list) {
    list = "context"
    for (p = 1; p <= count[c]; p++)
        list = list ", " parameter[c, p]
    return list
}

# Neighbours of one kind share a line.
function declare(indent, side, c,    p, names) {
    for (p = 1; p <= count[c]; p++) {
        names = names (names == "" ? "" : ", ") parameter[c, p]
        if (p == count[c] || kind[c, p + 1] != kind[c, p]) {
            put(indent, declared[side, kind[c, p]] " :: " names)
            names = ""
        }
    }
}

function print_interface(c) {
    print ""
    put("        ", "integer(c_int) function c_" name[c] "(" parameters_of(c) ") &")
    print "                bind(c, name='isodrop_" name[c] "')"
    print "            import"
    print "            " POINTER " :: context"
    declare("            ", "interface", c)
    print "        end function"
}

function print_subroutine(c,    p, arguments, argument) {
    print ""
    put("    ", "subroutine isodrop_" name[c] "(" parameters_of(c) ", status)")
    print "        type(isodrop_context), intent(in) :: context"
    declare("        ", "subroutine", c)
    print "        integer, intent(out), optional :: status"
    for (p = 1; p <= count[c]; p++) {
        if (kind[c, p] == "OPTIONAL")
            print "        type(c_tensor), target :: kept_" parameter[c, p]
        argument = passed_as[kind[c, p]]
        gsub(/NAME/, parameter[c, p], argument)
        arguments = arguments ", " argument
        if (kind[c, p] == "NEEDED") # only the first such tensor replaces PLACED
            sub(/PLACED/, parameter[c, p], arguments)
    }
    put("        ", "call finish(c_" name[c] "(context%handle" arguments "), status)")
    print "    end subroutine"
}

NR == FNR {
    if (in_table)
        table = table " " $0
    in_table = (in_table || /^#define CALL_TABLE/) && /\\$/
    next
}

FNR == 1 { read_table(table) }

/^@CALL_(NAMES|INTERFACES|SUBROUTINES)@$/ {
    for (call = 1; call <= calls; call++) {
        if (/NAMES/)
            print "    public :: isodrop_" name[call]
        else if (/INTERFACES/)
            print_interface(call)
        else
            print_subroutine(call)
    }
    next
}

{ print }
