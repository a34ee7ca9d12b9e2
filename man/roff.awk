# What the makers of man pages share. The caller sets `version`, `date`, and `tools` to the names of the programs.
# Lines go to the file `output`, or to standard output.

function emit(line) {
    if (output == "")
        print line
    else
        print line >output
}

function trim(text) {
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return text
}

# Not gsub, whose backslashes mean different things in different awks.
function replace(text, old, new,    done, at) {
    done = ""
    while ((at = index(text, old)) > 0) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

# Text that prints as it stands, wherever on a line it is.
function literal(text) {
    text = replace(replace(text, "\\", "\\e"), "-", "\\-")
    text = replace(replace(text, "'", "\\(aq"), "`", "\\(ga")
    text = replace(replace(text, "~", "\\(ti"), "^", "\\(ha")
    return (text ~ /^\./ ? "\\&" : "") text
}

function bold(text) {
    return "\\fB" literal(text) "\\fR"
}

# Running text, in which `code` and **stress** are bold, and a [link](target) is its label.
function prose(text,    done, mark) {
    done = ""
    while (match(text, /`` [^ ]+ ``|`[^`]+`|\*\*[^*]+\*\*|\[[^][]+\]\([^ ()]+\)/)) {
        mark = substr(text, RSTART, RLENGTH)
        done = done literal(substr(text, 1, RSTART - 1))
        text = substr(text, RSTART + RLENGTH)
        if (mark ~ /^\[/)
            done = done literal(substr(mark, 2, index(mark, "]") - 2))
        else if (mark ~ /^(``|\*\*)/)
            done = done bold(trim(substr(mark, 3, length(mark) - 4)))
        else
            done = done bold(substr(mark, 2, length(mark) - 2))
    }
    return done literal(text)
}

function begin_page(name, section, names, summary) {
    emit(".TH " toupper(name) " " section " " date " \"commparams " version "\"")
    emit(".nh")
    emit(".ad l")
    emit(".SH NAME")
    emit(literal(names) " \\- " literal(summary))
    after_heading = 1
}

function heading(macro, title) {
    end_block()
    emit(macro " \"" literal(title) "\"")
    after_heading = 1
}

function end_block() {
    if (block == "example") {
        emit(".fi")
        emit(".RE")
    }
    block = ""
}

function begin_block(kind, request) {
    end_block()
    if (request != ".PP" || !after_heading)
        emit(request)
    after_heading = 0
    block = kind
}

function tagged(tag) {
    begin_block("text", ".TP")
    emit(tag)
}

# One line of the Markdown that the docs and the headers' comments share: paragraphs, lists and indented examples.
function marked_line(line) {
    if (line ~ /^ *$/) {
        if (block == "example")
            gap_in_example = 1
        else
            block = ""
    } else if (line ~ /^    / && block != "text") {
        if (block != "example") {
            begin_block("example", ".PP")
            emit(".RS 4")
            emit(".nf")
        } else if (gap_in_example) {
            emit("")
        }
        gap_in_example = 0
        emit(literal(substr(line, 5)))
    } else if (line ~ /^- /) {
        begin_block("text", ".IP \\(bu 2")
        emit(prose(substr(line, 3)))
    } else {
        if (block != "text")
            begin_block("text", ".PP")
        emit(prose(trim(line)))
    }
}

# Refers to the other pages of `more`, which is a list of NAME(SECTION), and to those that every page names.
function end_page(name, more,    pages, count, i, line) {
    heading(".SH", "SEE ALSO")
    count = split(replace(tools " ", " ", "(1) ") (more == "" ? "commparams(3)" : more) " commparams.conf(5)", pages, " ")
    line = ""
    for (i = 1; i <= count; i++)
        if (index(pages[i], name "(") != 1)
            line = line (line == "" ? "" : ", ") literal(pages[i])
    emit(line)
}
