# Makes the man page of `tool` from what its --help prints: the usage, a sentence that sums it up, and then paragraphs,
# headings, and indented rows in which two spaces part a term from its meaning.

{ lines[NR] = $0 }

function indent_of(line) {
    match(line, /^ */)
    return RLENGTH
}

function row(line) {
    if (block == "text" && indent_of(line) > 8) {
        emit(literal(trim(line)))
        return
    }
    line = trim(line)
    if (!section_named && line ~ /^-/) {
        heading(".SH", "OPTIONS")
        section_named = 1
    }
    if (match(line, /  +/)) {
        tagged(bold(substr(line, 1, RSTART - 1)))
        emit(literal(substr(line, RSTART + RLENGTH)))
    } else {
        tagged(bold(line) "\n\\&")
    }
}

END {
    for (body = 2; lines[body] ~ /^ /; body++)
        continue
    summary = lines[body] == "" ? lines[body + 1] : lines[body]
    sub(/\.( .*)?$/, "", summary)
    begin_page(tool, 1, tool, tolower(substr(summary, 1, 1)) substr(summary, 2))

    heading(".SH", "SYNOPSIS")
    sub(/^[Uu]sage:/, "", lines[1])
    for (i = 1; i < body; i++) {
        begin_block("text", ".PP")
        emit(bold(trim(lines[i])))
    }

    heading(".SH", "DESCRIPTION")
    for (i = body; i <= NR; i++) {
        if (lines[i] ~ /^ +[^ ]/) {
            row(lines[i])
        } else if (lines[i - 1] == "" && lines[i + 1] ~ /^ / && lines[i] ~ /^[A-Z][a-z ]*:?$/) {
            heading(".SH", toupper(replace(lines[i], ":", "")))
            section_named = 1
        } else {
            if (lines[i] ~ /^(The e|E)xit status/) {
                heading(".SH", "EXIT STATUS")
                sub(/^Exit status: /, "", lines[i])
            }
            marked_line(lines[i])
        }
    }
    end_page(tool)
}
