# Turns the output of `commparams_info --json` into the reference page, the sample file and the list of shipped names.
# A *_section takes the array of one owner's parameters. Sections and prefaces give lines.

def quoted: if test("^[-A-Za-z0-9_+.,:/%^@]+$") then . else tojson end;

def takes: .range + (if .type == "integer" and .unit then " " + .unit else "" end);

def notes:
    [.help,
     (select(.wire) | "All ranks must agree on it."),
     (select(.job_only) | "Cannot be set for one device."),
     (select(.synonyms != []) | "Also called \(.synonyms | join(", ")).")]
    | join(" ");

def cell: gsub("(?<special>[|*<\\\\])"; "\\\(.special)");

def reference_preface:
    "# Parameters",
    "",
    "Made from the parameter tables by `make parameter-docs`. [configuration.md](configuration.md) says where to set",
    "a parameter and how to write its value. `commparams_info NAME` shows the value in force, and where it comes from.",
    "";

def reference_section:
    "",
    "| name | default | takes | level | meaning |",
    "|---|---|---|---|---|",
    (.[] | "| `\(.name)` | `\(.default | quoted)` | \(takes | cell) | \(.level) | \(notes | cell) |"),
    "";

def sample_preface:
    "# A commparams parameter file with every parameter at its default, made by `make parameter-docs`.",
    "# Copy it to SYSCONFDIR/commparams.conf or ~/.config/commparams/commparams.conf, remove the # from the lines that",
    "# you change, and run `commparams_info --check`.",
    "";

def sample_section:
    "",
    (.[] | ("\(notes) Takes \(takes)." | "# " + scan("\\S.{0,110}(?= |$)")), "#\(.name) = \(.default | quoted)", "");

def names_preface: "/* Rows of {component, name}, made by `make parameter-docs`. */";

def names_section:
    .[] | select(.owner != "core") | .owner as $owner | (.name, .synonyms[]) | "{\"\($owner)\", \"\(ascii_downcase)\"},";

# The lines of each section of a file, by owner.
def old_sections($text; $before; $after):
    reduce ($text | split("\n")[]) as $line ({owner: null, sections: {}};
        if $line | startswith($before) then .owner = ($line | ltrimstr($before) | rtrimstr($after))
        elif .owner then .sections[.owner] += [$line]
        else . end)
    | .sections;

def document(preface; section; $old; $before; $after):
    (old_sections($old; $before; $after)
     + (.parameters | group_by(.owner) | map({key: .[0].owner, value: [sort_by(.name) | section]}) | from_entries))
    as $sections
    | preface,
      ($sections | to_entries | sort_by(.key != "core", .key)[] | select(.value != [])
       | $before + .key + $after, .value[]);
