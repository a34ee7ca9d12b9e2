# Makes commparams.conf(5) from docs/configuration.md, less what is for programmers, and docs/parameters.md.

function split_cells(line, cells,    count, i) {
    count = split(replace(substr(line, 2, length(line) - 2), "\\|", "\001"), cells, "|")
    for (i = 1; i <= count; i++)
        cells[i] = trim(replace(replace(replace(cells[i], "\001", "|"), "\\*", "*"), "\\<", "<"))
    return count
}

# A row becomes an entry of a list: its first cell, its last, and then the others with their columns' names.
function table_row(line,    cells, count, i) {
    count = split_cells(line, cells)
    tagged(prose(cells[1]))
    emit(cells[count] == "" ? "\\&" : prose(cells[count]))
    for (i = 2; i < count; i++) {
        if (cells[count] != "" || i > 2)
            emit(".br")
        emit("\\fI" literal(columns[i]) ":\\fR " prose(cells[i]))
    }
}

BEGIN { begin_page("commparams.conf", 5, "commparams.conf", "the parameters of commparams, and where to set them") }

FNR == 1 {
    in_reference = NR > 1
    heading(".SH", in_reference ? "PARAMETERS" : "DESCRIPTION")
    skipping = in_reference
    next
}

/^## / {
    skipping = $0 ~ /^## (Embedding|Changing a table)/
    if (!skipping)
        heading(in_reference ? ".SS" : ".SH", in_reference ? substr($0, 4) : toupper(substr($0, 4)))
    next
}

skipping { next }

/^\|/ {
    if (++table_line == 1)
        split_cells($0, columns)
    else if (table_line > 2)
        table_row($0)
    next
}

/^```/ {
    fenced = !fenced
    next
}

{
    table_line = 0
    marked_line((fenced ? "    " : "") $0)
}

END { end_page("commparams.conf") }
