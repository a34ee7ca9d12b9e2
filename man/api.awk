# Makes a page in `folder` for each header, and a link to it for each call. A header begins with a comment whose first
# sentence sums it up. A comment between dashes is a heading, and any other is about the declarations that follow it.

function page_of(header) {
    sub(/.*\//, "", header)
    sub(/\.h$/, "", header)
    return header == "commparams" ? header : "commparams-" header
}

function call_in(line) {
    return line ~ /^CP_API / && match(line, /cp_[a-z0-9_]+\(/) ? substr(line, RSTART, RLENGTH - 1) : ""
}

# The text of the comment that begins on the line `at`, with its line breaks. Leaves `at` on its last line.
function take_comment(    text, line) {
    text = substr(lines[at], index(lines[at], "/*") + 3)
    while (text !~ /\*\/$/) {
        line = lines[++at]
        if (line !~ /^ *\*\/$/)
            sub(/^ *\* ?/, "", line)
        text = text "\n" line
    }
    sub(/[ \n]*\*\/$/, "", text)
    return text
}

function paragraphs(text,    parts, count, i) {
    count = split(text, parts, "\n")
    for (i = 1; i <= count; i++)
        marked_line(parts[i])
    end_block()
}

# One line of a declaration. It is filled to the reader's width, and so hangs from its indent.
function code_line(indent, text) {
    if (block != "code")
        begin_block("code", ".PP")
    emit(".in +" indent + 4 "n")
    emit(".ti -4n")
    emit(text)
    emit(".in")
}

# The same for the line at `at`, with those that continue its arguments, and its comment.
function take_code(    indent, code, remark) {
    match(lines[at], /^ */)
    indent = RLENGTH
    code = trim(lines[at])
    while (code !~ /\/\*/ && (code ~ /\([^)]*,$/ || code ~ /^(CP_API|typedef [^{]*\().*[^;]$/ || lines[at + 1] ~ /^ +__attr/))
        code = code " " trim(lines[++at])
    remark = ""
    if (index(code, "/*")) {
        code = trim(substr(code, 1, index(code, "/*") - 1))
        remark = prose(replace(take_comment(), "\n", " "))
    }
    sub(/^CP_API /, "", code)
    code_line(indent, code == "" ? "/* " remark " */" : bold(code) (remark == "" ? "" : " /* " remark " */"))
}

# A comment is printed below its declarations.
function end_declarations() {
    if (contract != "") {
        end_block()
        emit(".RS 4")
        after_heading = 1
        paragraphs(contract)
        emit(".RE")
    }
    contract = block = ""
}

function take_top_comment(    text, title) {
    end_declarations()
    text = take_comment()
    if (match(text, /^---- [^\n]* ----/)) {
        title = substr(text, 6, RLENGTH - 10)
        text = substr(text, RLENGTH + 1)
        heading(".SS", title)
        paragraphs(text)
    } else if (lines[at + 1] == "") {
        paragraphs(text)
    } else {
        contract = text
    }
}

function link_calls(page,    i, call, names, link) {
    names = page
    for (i = 1; i <= line_count; i++) {
        if ((call = call_in(lines[i])) == "")
            continue
        names = names ", " call
        link = folder "/" call ".3"
        print ".so man3/" page ".3" >link
        close(link)
    }
    return names
}

function write_page(header,    page, introduction, summary) {
    page = page_of(header)
    output = folder "/" page ".3"
    at = 1
    introduction = take_comment()
    sub(/^commparams: /, "", introduction)
    match(introduction, /\.([ \n]|$)/)
    summary = replace(substr(introduction, 1, RSTART - 1), "\n", " ")
    begin_page(page, 3, link_calls(page), summary)

    heading(".SH", "SYNOPSIS")
    sub(/.*framework\/include\//, "", header)
    marked_line("`#include <" header ">`")
    marked_line("")
    marked_line("Build with `pkg-config --cflags --libs commparams`.")
    heading(".SH", "DESCRIPTION")
    paragraphs(toupper(substr(introduction, 1, 1)) substr(introduction, 2))

    while (++at <= line_count) {
        if (lines[at] ~ /^#ifdef __cplusplus/)
            at += 2
        else if (lines[at] ~ /^#(include|if|else|endif|define (COMMPARAMS_|CP_API ))/)
            continue
        else if (lines[at] ~ /^\/\*/)
            take_top_comment()
        else if (lines[at] != "")
            take_code()
        else if (lines[at + 1] !~ /^ /)
            end_declarations()
    }
    end_page(page, pages)
    close(output)
}

BEGIN {
    for (argument = 1; argument < ARGC; argument++)
        pages = pages " " page_of(ARGV[argument]) "(3)"
    for (argument = 1; argument < ARGC; argument++) {
        split("", lines)
        for (line_count = 0; (getline text <ARGV[argument]) > 0;)
            lines[++line_count] = text
        write_page(ARGV[argument])
    }
}
